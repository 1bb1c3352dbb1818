"""A user's project in a scratch folder, driven through real processes."""

import contextlib
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest
import yaml

from support.emulators import ROOT, environment, eventually


class Project:
    def __init__(self, root):
        self.root = root
        self.env = environment(JOBLANE_LOCAL=str(root / "local.db"), PYTHONDONTWRITEBYTECODE="1")
        self.write("pyproject.toml", '[tool.joblane]\napp = "app:router"\n')

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def app(self, jobs, router="Router()"):
        """Write app.py. Its jobs can call `note(text)`, which `notes()` reads back."""
        head = f"""
            import asyncio, os, time
            from joblane import *

            router = {router}
            handler = router.handler

            def note(text):
                with open({str(self.root / "notes")!r}, "a") as file:
                    file.write(f"{{text}}\\n")
        """
        self.write("app.py", textwrap.dedent(head) + textwrap.dedent(jobs))

    def notes(self):
        path = self.root / "notes"
        return path.read_text().splitlines() if path.exists() else []

    def python(self, *arguments, code=0, input=None, **env):
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=self.root,
            env=self.env | env,
            input=input or "",
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert code is None or done.returncode == code, done.stdout[-3000:] + done.stderr[-3000:]
        return done

    def script(self, text, **options):
        return self.python("-c", "from app import *\n" + textwrap.dedent(text), **options)

    def cli(self, *arguments, **options):
        return self.python("-m", "joblane", *arguments, **options)

    def template(self):
        self.cli("synth")
        return yaml.safe_load((self.root / "template.yaml").read_text())

    @contextlib.contextmanager
    def running(self, *arguments, log="log"):
        with open(self.root / log, "a") as file:
            process = subprocess.Popen(
                [sys.executable, *arguments],
                cwd=self.root,
                env=self.env,
                stdout=file,
                stderr=file,
                # A suite that a shell runs in the background inherits an ignored SIGINT.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        try:
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            process.wait()

    def log(self, name="log"):
        return (self.root / name).read_text()

    def logged(self, text, times=1):
        eventually(lambda: self.log().count(text) >= times)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def example(root):
    """Return a copy of this repository's own project, whose app is the shop."""
    project = Project(root)
    for folder in ("src", "infra"):
        shutil.copytree(ROOT / folder, root / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "constraints.txt", "template.yaml", "samconfig.toml"):
        shutil.copy(ROOT / file, root)
    project.env["PYTHONPATH"] = str(root / "src")
    return project
