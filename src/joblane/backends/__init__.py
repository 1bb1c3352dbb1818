"""Where jobs go. A backend is imported on first use, so a plain job never loads boto3."""

from __future__ import annotations

import os

from joblane.backends.variables import variable
from joblane.core.ports import Backend

_AWS = ("JOBLANE_QUEUE_", "JOBLANE_DEAD_", "JOBLANE_TABLE", "JOBLANE_STACK")
_CHOSEN_BY = ("JOBLANE_LOCAL", "JOBLANE_STACK", "AWS_ENDPOINT_URL")


class FromEnvironment:
    """Returns the backend that the environment names, and keeps it while that stays the same."""

    def __init__(self) -> None:
        self._kept: tuple[object, Backend | None] = (None, None)

    def __call__(self) -> Backend | None:
        # Connections do not survive a fork.
        choice = (os.getpid(), *map(os.environ.get, _CHOSEN_BY))
        kept_for, backend = self._kept
        if backend is None or kept_for != choice:
            backend = _choose()
            self._kept = (choice, backend)
        return backend


def is_named() -> bool:
    return bool(os.environ.get("JOBLANE_LOCAL") or _aws_settings())


def _aws_settings() -> list[str]:
    return [value for name in os.environ if name.startswith(_AWS) and (value := variable(name))]


def _choose() -> Backend | None:
    if path := os.environ.get("JOBLANE_LOCAL"):
        from joblane.backends.sqlite import SqliteBackend

        return SqliteBackend(path)
    named = _aws_settings()
    real = variable("JOBLANE_STACK") or any(value.startswith("http") for value in named)
    if os.environ.get("AWS_SAM_LOCAL") and not real:
        from joblane.backends.rehearsal import RehearsalBackend

        return RehearsalBackend()
    if named or os.environ.get("AWS_LAMBDA_FUNCTION_NAME"):
        from joblane.backends.aws import AwsBackend

        return AwsBackend()
    return None
