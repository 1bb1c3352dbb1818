"""Test jobs through the real pipeline, with a fake clock and no AWS."""

from joblane.testing.clock import FakeClock
from joblane.testing.events import fifo_event, scheduled_event, sqs_event
from joblane.testing.results import Queued, Result
from joblane.testing.sandbox import Sandbox

__all__ = ["FakeClock", "Queued", "Result", "Sandbox", "fifo_event", "scheduled_event", "sqs_event"]
