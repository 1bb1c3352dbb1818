"""pytest fixtures, which pytest finds by itself."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from joblane.deploy.project import Project
from joblane.router import Router
from joblane.testing.sandbox import Sandbox


@pytest.fixture
def joblane_router(pytestconfig: pytest.Config) -> Router:
    """The project's router. Override this fixture to use another."""
    return Project(start=pytestconfig.rootpath).router


@pytest.fixture
def sandbox(joblane_router: Router) -> Iterator[Sandbox]:
    """An entered `Sandbox` for the router."""
    with Sandbox(joblane_router) as entered:
        yield entered
