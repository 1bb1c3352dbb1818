"""A queue, and the SQS limits and settings that follow from it."""

from __future__ import annotations

import math
import re

from joblane.errors import DeclarationError
from joblane.units import DAY, HOUR, MINUTE, Duration, count, seconds

MAX_BYTES = 1_048_576
MAX_ENTRIES = 10
MAX_ATTRIBUTES = 10
MAX_DELAY = 15 * MINUTE
MAX_VISIBILITY = 12 * HOUR
RETENTION = 14 * DAY
# A standard dead-letter queue keeps the original enqueue time, so half is left for it.
MAX_STAY = RETENTION // 2
MIN_RECEIVES = 100
DEDUP_WINDOW = 5 * MINUTE
LONGEST_DELAY = 366 * DAY
#: Outlasts a stay in the queue and then one in the dead-letter queue.
REMEMBERED = 2 * RETENTION + 2 * DAY

_ARN = r"arn:[\w-]+:sqs:[\w-]+:\d{12}:[\w-]{1,80}"
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")


class Queue:
    """One SQS queue, its dead-letter queue and its function.

    `timeout` is the function's, and `memory` is in MB. `concurrency` is jobs at once in one
    process, and `max_instances` is processes at once. A `worker_only` queue has no function.

    `arn` adopts an existing queue. A message that is not in Joblane's format goes to the job
    named in its attribute `job_attribute` or its field `job_field`, or else to `default_job`.
    `kms_key` is the ARN, or the logical id, of the KMS key that encrypts its messages.
    """

    def __init__(
        self,
        name: str,
        *,
        fifo: bool = False,
        timeout: Duration = 60,
        concurrency: int = 1,
        batch_size: int = 10,
        batch_window: Duration | None = None,
        max_instances: int | None = None,
        memory: int | None = None,
        worker_only: bool = False,
        arn: str | None = None,
        default_job: str | None = None,
        job_field: str | None = None,
        job_attribute: str | None = None,
        kms_key: str | None = None,
    ) -> None:
        self.name = name
        self.fifo = fifo = fifo or str(arn).endswith(".fifo")
        self.arn = arn
        self.default_job = default_job
        self.job_field = job_field
        self.job_attribute = job_attribute
        self.worker_only = worker_only
        self.kms_key = kms_key
        try:
            if not isinstance(name, str) or not _NAME.fullmatch(name):
                raise ValueError(
                    "a name is a letter and up to 39 more letters, digits, - or _ "
                    "(for a FIFO queue pass fifo=True, with no suffix)"
                )
            if arn is not None and not re.fullmatch(_ARN + r"\.fifo" * fifo, arn):
                raise ValueError(f"arn is not that of {'a FIFO' if fifo else 'an SQS'} queue")
            if not isinstance(kms_key, str | None):
                raise ValueError(f"kms_key takes an ARN or a logical id, not {kms_key!r}")
            self.timeout = math.ceil(seconds(timeout, "timeout", 1, 1800))
            self.concurrency = count(concurrency, "concurrency", 1, 1000)
            self.batch_size = count(batch_size, "batch_size", 1, 10 if fifo else 10_000)
            # Lambda wants a window for batches of more than ten, and FIFO allows none.
            least = int(batch_size > MAX_ENTRIES)
            window = least if batch_window is None else batch_window
            self.batch_window = math.ceil(seconds(window, "batch_window", least, 300))
            if fifo and self.batch_window:
                raise ValueError("a FIFO queue cannot have a batch_window")
            if max_instances is not None:
                count(max_instances, "max_instances", 2, 1000)
            if memory is not None:
                count(memory, "memory", 128, 10_240)
        except ValueError as error:
            raise DeclarationError(f"Queue {name!r}: {error}.") from None
        self.max_instances = max_instances
        self.memory = memory

    @property
    def visibility(self) -> int:
        """The visibility timeout that AWS advises for the function's timeout."""
        return 6 * self.timeout + self.batch_window

    @property
    def max_receives(self) -> int:
        """When SQS's own redrive steps in: as late as retention allows."""
        return min(1000, max(MIN_RECEIVES, MAX_STAY // self.visibility))

    def variable(self, dead: bool = False) -> str:
        """Return the name of the environment variable that holds the queue's URL."""
        return f"JOBLANE_{'DEAD' if dead else 'QUEUE'}_{self.name.upper().replace('-', '_')}"

    def __repr__(self) -> str:
        return f"Queue({self.name!r}{', fifo=True' * self.fifo})"
