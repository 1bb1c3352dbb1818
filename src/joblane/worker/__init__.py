"""The same jobs in a long-lived process."""

from joblane.errors import UnknownJobError, WorkerStoppingError
from joblane.worker.health import Health
from joblane.worker.intake import Intake, Source
from joblane.worker.interval import IntervalSource
from joblane.worker.memory import MemorySource
from joblane.worker.sqs import SqsSource
from joblane.worker.worker import Worker

__all__ = [
    "Health",
    "Intake",
    "IntervalSource",
    "MemorySource",
    "Source",
    "SqsSource",
    "UnknownJobError",
    "Worker",
    "WorkerStoppingError",
]
