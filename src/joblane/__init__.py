"""Background jobs on AWS Lambda."""

from joblane.context import Context
from joblane.core.ports import Prepared
from joblane.core.telemetry import Event
from joblane.errors import (
    BackendError,
    BusinessError,
    ConfigurationError,
    CrashError,
    DeclarationError,
    InvalidDataError,
    InvalidOutputError,
    JobFailedError,
    JoblaneError,
    JobTimeoutError,
    JobTooLargeError,
    Permanent,
    RetryAfter,
    Snooze,
    UnknownEventError,
    UnknownJobError,
    WorkerStoppingError,
)
from joblane.features.limits import Limit
from joblane.job import Job
from joblane.model.places import Data, Header
from joblane.model.queue import Queue
from joblane.model.retry import Retry
from joblane.model.schedule import Schedule
from joblane.model.triggers import S3, EventBridge, Sns
from joblane.producer.bulk import EnqueueError
from joblane.producer.handle import Handle
from joblane.router import Router

__all__ = [
    "S3",
    "BackendError",
    "BusinessError",
    "ConfigurationError",
    "Context",
    "CrashError",
    "Data",
    "DeclarationError",
    "EnqueueError",
    "Event",
    "EventBridge",
    "Handle",
    "Header",
    "InvalidDataError",
    "InvalidOutputError",
    "Job",
    "JobFailedError",
    "JobTimeoutError",
    "JobTooLargeError",
    "JoblaneError",
    "Limit",
    "Permanent",
    "Prepared",
    "Queue",
    "Retry",
    "RetryAfter",
    "Router",
    "Schedule",
    "Snooze",
    "Sns",
    "UnknownEventError",
    "UnknownJobError",
    "WorkerStoppingError",
]
