"""`sam build` of five queues against one, in projects as `joblane init` makes them."""

import shutil
import sys
import time
from functools import partial

from benchmarks.compare import Row, at_most, interleave
from benchmarks.processes import run
from benchmarks.routes import scratch
from tests.support.emulators import sam

_APP = """
from joblane import Queue, Router
router = Router([Queue(f"q{{n}}") for n in range({queues})])
handler = router.handler
"""


def rows(quick):
    with scratch() as root:
        for name, queues in (("five", 5), ("one", 1)):
            run(sys.executable, "-m", "joblane", "init", root / name)
            (root / name / f"src/{name}/jobs.py").write_text(_APP.format(queues=queues))
            run(sys.executable, "-P", "-m", "joblane", "synth", cwd=root / name)
            sam("build", cwd=root / name)

        def measure(name, emptied):
            if emptied:
                shutil.rmtree(root / name / ".aws-sam")
            began = time.perf_counter()
            sam("build", cwd=root / name)
            return time.perf_counter() - began

        for work, emptied in (("in a fresh checkout", True), ("over the last build", False)):
            timed = partial(measure, emptied=emptied)
            samples = interleave(timed, ("five", "one"), 3 if quick else 7)
            yield Row(f"`sam build` by queues, {work}", *samples.values(), "s", at_most(1.3))
