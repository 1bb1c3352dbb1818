"""What every contender's job does, which is to leave proof that it ran."""

import time

#: How often each job ran, by its number. A list, so that a long backlog adds little memory.
runs = []


def expect(jobs):
    runs[:] = [0] * jobs


def greet(to, count):
    runs[count] += 1


def wait_and_greet(to, count):
    time.sleep(0.050)
    greet(to, count)


def greet_and_fail_half(to, count):
    greet(to, count)
    if count % 2:
        raise RuntimeError("an odd job")


def wait_for_all():
    while not (runs[-1] and all(runs)):
        time.sleep(0.002)
