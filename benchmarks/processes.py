"""Running programs on loopback, and probes on the interpreter that all contenders share."""

import json
import os
import subprocess
import tempfile
from collections import Counter

from tests.support.emulators import ROOT, TOOLS, environment

PEERS = TOOLS / "peers"
PYTHON = PEERS / "bin/python"


class BenchmarkError(Exception):
    pass


def verify(what, found, expected):
    if found != expected:
        raise BenchmarkError(f"{what}: expected {expected}, found {found}.")


def verify_ran(what, result, jobs, times=1):
    verify(f"{what}, jobs by how often they ran", Counter(result["runs"]), {times: jobs})


def run(*command, cwd=ROOT, **variables):
    """Return what the command printed."""
    return _run(command, environment(**variables), cwd=cwd, stdout=subprocess.PIPE).stdout


def probe(name, *arguments, stdin="", artefact=None, endpoint=None, python=PYTHON, **variables):
    """Return a probe's result and its logs. In an artefact, it sees no other packages."""
    # Unbuffered, as on Lambda. Root could write to a read-only folder, but not under -B.
    flags = ["-u", "-P", *(["-S", "-B"] if artefact else [])]
    # The caller's own path comes first, so that it can name another source tree to measure.
    folders = [artefact] if artefact else [os.environ.get("PYTHONPATH"), ROOT / "src", ROOT]
    path = os.pathsep.join(str(folder) for folder in folders if folder)
    env = {
        key: value
        for key, value in environment(endpoint).items()
        if not key.startswith(("PYTHON", "POWERTOOLS_"))
    }
    command = [python, *flags, ROOT / f"benchmarks/probes/{name}.py", *map(str, arguments)]
    # A file, since the reader of a pipe would compete with the probe.
    with tempfile.TemporaryFile("w+") as logs:
        done = _run(command, env | variables | {"PYTHONPATH": path}, input=stdin, stdout=logs)
        logs.seek(0)
        return json.loads(done.stderr.splitlines()[-1]), logs.read()


def _run(command, env, **options):
    done = subprocess.run(
        command, env=env, stderr=subprocess.PIPE, text=True, timeout=300, **options
    )
    if done.returncode:
        raise BenchmarkError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    return done
