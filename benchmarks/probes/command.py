"""Run the command on stdin in two projects. The first only keeps imports out of the time."""

import json
import os
import runpy
import sys
from time import perf_counter

from benchmarks.probes.invoke import peak_memory_mib


def run(folder, command):
    os.chdir(folder)
    os.environ["JOBLANE_LOCAL"] = f"{folder}/jobs.db"
    sys.argv[1:] = command
    start = perf_counter()
    try:
        runpy.run_module("joblane", run_name="__main__")
    except SystemExit as exit:
        if exit.code:
            raise
    return perf_counter() - start


def main(small, measured):
    command = json.load(sys.stdin)
    run(small, command)
    print("measured from here")
    result = {"seconds": run(measured, command), "memory_mib": peak_memory_mib()}
    print("\n" + json.dumps(result), file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
