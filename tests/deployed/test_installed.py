"""Joblane as users get it: outside the checkout, from a wheel or a git URL."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.emulators import ROOT, TOOLS, environment, ministack, sam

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
    run(UV, "venv", "-q", "-p", TOOLS / "runtime/bin/python", "env", cwd=folder)
    run(UV, "pip", "install", "-q", "-p", "env", f"joblane[cli] @ {origin}", *more, cwd=folder)
    return folder / "env/bin"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_runs_a_job(origins, origin, project):
    project.app("router.job('Add')(lambda a, b: a + b)")
    joblane = install(origins[origin], project.root) / "joblane"
    said = run(joblane, "invoke", "Add", "--data", '{"a": 1, "b": 2}', cwd=project.root)
    assert json.loads(said)["output"] == 3


def test_a_new_project_is_tested_built_and_deployed_with_no_edit(origins, tmp_path):
    tools = install(origins["wheel"], tmp_path, "pytest")
    run(tools / "joblane", "init", "hello", cwd=tmp_path)
    root = tmp_path / "hello"
    assert "file:" not in (root / "pyproject.toml").read_text()
    assert "2 passed" in run(tools / "pytest", "-q", cwd=root)
    with ministack() as endpoint:
        sam("build", cwd=root, PATH=f"{tools}:{os.environ['PATH']}")
        sam("deploy", cwd=root, endpoint=endpoint)
        arguments = "enqueue", "Greet", "--data", '{"name": "Ada"}', "--follow"
        said = run(
            tools / "joblane", *arguments, cwd=root, endpoint=endpoint, JOBLANE_STACK="hello"
        )
    assert "finished  Greet" in said
