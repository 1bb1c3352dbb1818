"""What every contender's job does, which is to leave proof that it ran."""

import time

_runs = {}


def greet(to, count):
    _runs[to, count] = _runs.get((to, count), 0) + 1


def wait_and_greet(to, count):
    time.sleep(0.050)
    greet(to, count)


def runs():
    """Return how often each distinct job ran."""
    return list(_runs.values())
