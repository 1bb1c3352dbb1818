"""Timing `joblane` commands on projects of a given size, without their imports."""

import json
import re
import sys

from benchmarks.processes import probe, run, verify
from benchmarks.routes import scratch, through_worker
from benchmarks.shapes import Shape

_APP = "benchmarks.apps.joblane_wide"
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


def dead_list(letters):
    result, printed = _dead(["list"], letters, left={"waiting": 0, "dead": letters})
    verify(
        "dead list, count", bool(re.search(rf"doomed\W+({letters}|{letters:,})\s", printed)), True
    )
    return result


def dead_redrive(letters):
    return _dead(["redrive", "--all", "--yes"], letters, left={"waiting": letters, "dead": 0})[0]


def _dead(command, letters, left):
    with scratch() as root:
        timed = _time(["dead", *command], root, _bury, letters)
        status = sys.executable, "-m", "joblane", "status", "--json", "--app", _APP
        found = json.loads(run(*status, JOBLANE_LOCAL=str(root / "measured/jobs.db")))["queues"][0]
    verify(f"dead {command[0]}, messages left", {state: found[state] for state in left}, left)
    return timed


def _bury(folder, letters):
    through_worker(Shape("doomed", letters - 1), folder / "jobs.db")  # Its warm-up adds one.
    return _APP


def _declare(folder, jobs):
    declared = "".join(_JOB.format(number=number) for number in range(jobs))
    head = "from joblane import Router, Schedule\nrouter = Router()\nhandler = router.handler\n"
    (folder / "src").mkdir()
    (folder / f"src/jobs_{jobs}.py").write_text(head + declared)
    (folder / "requirements.txt").write_text("joblane")
    return f"jobs_{jobs}"


def _time(command, root, set_up, size):
    folders = {root / "small": 2, root / "measured": size}
    for folder, count in folders.items():
        folder.mkdir()
        (folder / "pyproject.toml").write_text(f'[tool.joblane]\napp = "{set_up(folder, count)}"')
    # The project's own interpreter, which has the `cli` extra.
    result, printed = probe("command", *folders, stdin=json.dumps(command), python=sys.executable)
    return result, printed.partition("measured from here")[2]
