"""Small jobs that many tests declare, and ways to disturb and read their runs."""

import threading
from datetime import date

import pytest
from pydantic import BaseModel

from joblane import BackendError

from support.events import failures


class Report(BaseModel):
    day: date
    blob: bytes = b"\xff"


def greet(to: str, name: str = "there"):
    return f"{name} {to}"


def raising(error):
    def job():
        raise error

    return job


@pytest.fixture
def double(router):
    return router.job("Double")(lambda ctx, n: {"n": 2 * n, **ctx.headers})


def finished(results):
    return [(result.name, result.output) for result in results if result.outcome == "finished"]


def outcomes(results):
    return [result.outcome for result in results]


def meanwhile(router, *records):
    """Deliver a batch to another instance, while the calling job is still running."""
    reported = []
    thread = threading.Thread(target=lambda: reported.extend(failures(router, *records)))
    thread.start()
    thread.join()
    return reported


def fail_next(monkeypatch, owner, name):
    """Return a list. For each item that is put in it, one call fails."""
    real, due = getattr(owner, name), []

    def call(*args):
        if due:
            due.pop()
            raise BackendError("throttled")
        return real(*args)

    monkeypatch.setattr(owner, name, call)
    return due
