"""The plain application, timed as it drains its queue."""

import os

from benchmarks import supervised
from benchmarks.apps import work
from benchmarks.apps.joblane_plain import router
from benchmarks.draining import watch_draining

__all__ = ["router"]

work.expect(int(os.environ["JOBS"]))
watch_draining(os.environ["JOBLANE_QUEUE_DEFAULT"], supervised.stop)
