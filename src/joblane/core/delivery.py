"""The facts about one receipt of a message."""

from typing import NamedTuple

from joblane.core.outcome import Outcome
from joblane.core.ports import Address, Record
from joblane.model.message import Envelope
from joblane.model.queue import MAX_VISIBILITY
from joblane.model.spec import JobSpec

#: Stands for every name that no job has, so that senders cannot create metrics.
UNKNOWN = "(unknown)"


class Delivery(NamedTuple):
    """A delivery with no `source` is direct: no queue will bring it back."""

    source: Address | None
    record: Record
    receives: int
    #: The FIFO group that it came in, or None on a standard queue.
    lane: str | None
    envelope: Envelope
    id: str
    name: str
    spec: JobSpec | None
    #: Why the job cannot be called, when a deploy may yet mend that.
    problem: Exception | None = None
    #: What becomes of a message that is invalid, early or not a job.
    refusal: Outcome | None = None
    #: For a direct delivery, whether its caller brings it back when it must wait.
    kept: bool = False

    @property
    def job(self) -> str:
        """The job's name, or the name in the message if no job has that."""
        return self.name if self.spec else str(self.envelope.fields["job"])

    @property
    def is_ordered(self) -> bool:
        """Whether it is in its own FIFO group, where a copy would lose its place."""
        return self.lane is not None and self.lane == (self.envelope.group or "")

    def longest_visibility(self, duration: float | None) -> int:
        # SQS counts its twelve hours from the receive, which a throttle can put well before this.
        assert self.source
        return max(int(MAX_VISIBILITY - self.source.queue.visibility - (duration or 0) - 60), 0)
