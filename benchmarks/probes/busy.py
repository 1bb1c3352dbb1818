"""Time `joblane worker` on a backlog, from the first job's start to the last one's end.

It is the application too. Its jobs wait or compute, and leave their times in a file.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import supervised
from joblane import Router

RECORD = b"%10d %20.6f %20.6f\n"
router = Router()
log = os.open(os.environ.get("LOG", os.devnull), os.O_WRONLY | os.O_APPEND)


def note(number, began):
    line = RECORD % (number, began, time.monotonic())
    os.write(log, line)
    if os.lseek(log, 0, os.SEEK_CUR) == len(line) * int(os.environ["JOBS"]):
        supervised.stop()


@router.job
def wait(number: int, amount: float) -> None:
    began = time.monotonic()
    time.sleep(amount)
    note(number, began)


@router.job
def compute(number: int, amount: float) -> None:
    began = time.monotonic()
    sum(n * n for n in range(int(amount)))
    note(number, began)


def main(job, amount, jobs, *flags):
    os.environ["JOBLANE_QUEUE_DEFAULT"] = f"{os.environ['AWS_ENDPOINT_URL']}/000000000000/default"
    router.enqueue_many(job, ({"number": n, "amount": float(amount)} for n in range(int(jobs))))
    with tempfile.NamedTemporaryFile() as file:
        supervised.run("benchmarks.probes.busy", *flags, LOG=file.name, JOBS=jobs)
        numbers, starts, ends = zip(
            *map(str.split, Path(file.name).read_text().splitlines()), strict=True
        )
    runs = [0] * int(jobs)
    for number in numbers:
        runs[int(number)] += 1
    seconds = max(map(float, ends)) - min(map(float, starts))
    print(json.dumps({"seconds": seconds, "runs": runs}), file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
