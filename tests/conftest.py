import compileall
import os

import pytest
from hypothesis import settings

from joblane import Queue, Router
from joblane.testing import Sandbox

from support.cloud import cloud  # noqa: F401
from support.emulators import LOOPBACK, ROOT
from support.jobs import double  # noqa: F401
from support.projects import project  # noqa: F401

# The many processes that tests start write no bytecode, and would each compile the commands.
compileall.compile_dir(ROOT / "src/joblane", quiet=1)
settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "JOBLANE_", "POWERTOOLS_")):
            monkeypatch.delenv(name)
    for name, value in LOOPBACK.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def router():
    return Router(queues=[Queue("default"), Queue("orders", fifo=True)])


@pytest.fixture
def box(router):
    with Sandbox(router) as sandbox:
        yield sandbox


@pytest.fixture
def local(monkeypatch, tmp_path):
    monkeypatch.setenv("JOBLANE_LOCAL", str(tmp_path / "local.db"))
