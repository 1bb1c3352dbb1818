"""Running `joblane worker` from a probe, until its application has seen enough."""

import os
import signal
import subprocess
import sys
import threading

_stopping = threading.Lock()


def run(app, *flags, **variables):
    """The application's module gets `variables`, and calls `stop` when it is done."""
    command = [sys.executable, "-m", "joblane", "worker", "--app", app, *map(str, flags)]
    env = os.environ | {name: str(value) for name, value in variables.items()}
    subprocess.run(command, env=env, check=True)


def stop():
    if _stopping.acquire(blocking=False):  # A second signal would cut the worker short.
        os.kill(os.getppid(), signal.SIGTERM)
