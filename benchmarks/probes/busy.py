"""Time `joblane worker` on a backlog of jobs that wait, from the first start to the last end."""

import json
import os
import sys
import threading
import time

from benchmarks.apps import work
from joblane import Router
from joblane.cli import main as command

router = Router()
starts = []


@router.job
def wait(number: int, seconds: float) -> None:
    starts.append(time.perf_counter())
    time.sleep(seconds)
    work.greet("", number)


def watch():
    work.wait_for_all()
    result = {"seconds": time.perf_counter() - min(starts), "runs": work.runs}
    print(json.dumps(result), file=sys.stderr)
    os._exit(0)


def main(threads, seconds, jobs):
    os.environ["JOBLANE_QUEUE_DEFAULT"] = f"{os.environ['AWS_ENDPOINT_URL']}/000000000000/default"
    work.expect(int(jobs))
    wait.enqueue_many({"number": number, "seconds": float(seconds)} for number in range(int(jobs)))
    threading.Thread(target=watch, daemon=True).start()
    sys.argv[1:] = ["worker", "--app", "__main__:router", "--concurrency", threads]
    command()


if __name__ == "__main__":
    main(*sys.argv[1:])
