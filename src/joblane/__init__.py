"""Background jobs on AWS Lambda."""

from joblane.declarations.context import Context
from joblane.declarations.errors import (
    BackendError,
    BusinessError,
    ConfigurationError,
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
from joblane.declarations.limit import Limit
from joblane.declarations.places import Data, Header
from joblane.declarations.queue import Queue
from joblane.declarations.retry import Retry
from joblane.declarations.schedule import Schedule
from joblane.declarations.triggers import S3, EventBridge, Sns
from joblane.execution.observing.telemetry import Event
from joblane.execution.producing.handle import Handle
from joblane.execution.producing.producer import EnqueueError, Prepared
from joblane.job import Job
from joblane.router import Router

__all__ = [
    "S3",
    "BackendError",
    "BusinessError",
    "ConfigurationError",
    "Context",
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
