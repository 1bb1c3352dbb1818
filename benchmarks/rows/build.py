"""`sam build` of five queues against one, each from an empty build folder and a warm cache."""

import sys
import time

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

        def measure(name):
            began = time.perf_counter()
            sam("build", cwd=root / name)
            return time.perf_counter() - began

        samples = interleave(measure, ("five", "one"), 3 if quick else 7)
    yield Row("`sam build`, by queues", *samples.values(), "s", at_most(1.3))
