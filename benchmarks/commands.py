"""Timing `joblane` commands on projects of a given size, without their imports."""

import json
import sys

from benchmarks.processes import probe, verify
from benchmarks.routes import scratch

_JOB = """
@router.job(schedule=Schedule(every=300))
def job_{number}(to: str = "", count: int = 0) -> None: ...
"""


def synth(jobs):
    """Each job has a schedule, since the template does not grow with plain jobs."""
    with scratch() as root:
        result, _ = _time(["synth"], root, _declare, jobs)
        template = (root / "measured/template.yaml").read_text()
    verify("synth, schedules", template.count("AWS::Scheduler::Schedule\n"), jobs)
    return result


def _declare(folder, jobs):
    declared = "".join(_JOB.format(number=number) for number in range(jobs))
    head = "from joblane import Router, Schedule\nrouter = Router()\nhandler = router.handler\n"
    (folder / "src").mkdir()
    (folder / f"src/jobs_{jobs}.py").write_text(head + declared)
    (folder / "requirements.txt").write_text("joblane")
    return f"jobs_{jobs}"


def _time(command, root, set_up, size):
    folders = {root / "small": 1, root / "measured": size}
    for folder, count in folders.items():
        folder.mkdir()
        (folder / "pyproject.toml").write_text(f'[tool.joblane]\napp = "{set_up(folder, count)}"')
    # The project's own interpreter, which has the `cli` extra.
    result, printed = probe("command", *folders, stdin=json.dumps(command), python=sys.executable)
    return result, printed.partition("measured from here")[2]
