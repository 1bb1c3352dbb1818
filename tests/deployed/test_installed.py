"""Joblane as users get it: outside the checkout, from a wheel or a git URL."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.emulators import ROOT, environment

pytestmark = pytest.mark.deployed
UV = Path(sys.executable).parent / "uv"


def run(*command, cwd, **env):
    done = subprocess.run(command, cwd=cwd, env=environment(**env), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.fixture(scope="module")
def origins(tmp_path_factory):
    copy = tmp_path_factory.mktemp("joblane")
    shutil.copytree(ROOT / "src", copy / "src")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    run("git", "init", "-q", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-qm",
        "Copy",
        cwd=copy,
    )
    run(UV, "build", "-q", "--wheel", cwd=copy)
    [wheel] = copy.glob("dist/*.whl")
    assert not any(name.startswith("shop") for name in zipfile.ZipFile(wheel).namelist())
    return {"wheel": wheel.as_uri(), "git": f"git+{copy.as_uri()}"}


def install(origin, folder, *more):
    run(UV, "venv", "-q", "-p", sys.executable, "env", cwd=folder)
    run(UV, "pip", "install", "-q", "-p", "env", f"joblane[cli] @ {origin}", *more, cwd=folder)
    return folder / "env/bin"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_runs_a_job(origins, origin, project):
    project.app("router.job('Add')(lambda a, b: a + b)")
    joblane = install(origins[origin], project.root) / "joblane"
    said = run(joblane, "invoke", "Add", "--data", '{"a": 1, "b": 2}', cwd=project.root)
    assert json.loads(said)["output"] == 3
