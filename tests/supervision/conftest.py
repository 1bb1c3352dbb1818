import json

import pytest

from joblane import Queue
from joblane.backends.sqlite import SqliteBackend
from joblane.core import letters
from joblane.core.ports import Address

from support.emulators import eventually

JOBS = """
    import ctypes, signal, subprocess

    once = Retry(attempts=1)

    def hog(seconds):
        ctypes.PyDLL(None).sleep(seconds)

    @router.job(timeout=0.2, retry=Retry(attempts=2, backoff=0))
    def publish(ctx: Context, version: int):
        note(f"pid {os.getpid()}")
        if (version, ctx.attempt) == (1, 1):
            subprocess.run("sh -c 'echo sleeper $$ >> notes; sleep 60'; true", shell=True)
        note(f"published {version}")

    @router.job(timeout=0.2, retry=once)
    async def apublish():
        command = "echo sleeper $$ >> notes; sleep 60"
        await (await asyncio.create_subprocess_shell(command)).wait()

    @router.job(timeout=0.2, retry=once)
    def hang(how: str = "sleep"):
        note("hanging")
        hog(60) if how == "hog" else time.sleep(60)

    @router.job(retry=once)
    def wait(ctx: Context):
        note(f"waiting {ctx.attempt}")
        while not os.path.exists("go"):
            time.sleep(0.01)
        note("waited")

    @router.job(retry=Retry(attempts=2, backoff=0, on=KeyError))
    def crash(how: str):
        note("crashing")
        time.sleep(0.1)
        os._exit(3) if how == "exit" else signal.raise_signal(signal.Signals[how])

    @router.job
    def quick(n: int = 0, megabytes: int = 0):
        kept.append(bytearray(b"x") * megabytes * 2**20)
        note(f"pid {os.getpid()}")

    kept = []
"""


@pytest.fixture
def app(project):
    """A project whose jobs misbehave, on a FIFO queue."""

    def write(more="", router="Router([Queue('default', fifo=True)])"):
        project.app(JOBS + more, router)

    def noted(word):
        return [line.removeprefix(f"{word} ") for line in project.notes() if line.startswith(word)]

    def dead(count=1):
        """Wait for dead letters, and return their reasons."""
        backend = SqliteBackend(project.env["JOBLANE_LOCAL"])
        address = Address(Queue("default", fifo=True), dead=True)
        eventually(lambda: len(backend.peek(address)) >= count, 30)
        found = [letters.reason(record) for record in backend.peek(address)]
        backend.close()
        return found

    def worker(**settings):
        project.write("worker.yaml", json.dumps(settings))
        return project.running("-m", "joblane", "worker", "--config", "worker.yaml")

    write()
    project.rewrite, project.noted, project.dead, project.worker = write, noted, dead, worker
    return project
