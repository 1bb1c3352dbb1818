"""Each contender's `sam build` artefact, built once in a run."""

import atexit
import functools
import importlib.metadata
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks.processes import PEERS, PYTHON, run, verify
from tests.support.emulators import ROOT, sam

DECLARED = 200
_PARAMETERS = {"plain": "to: str, count: int", "model": "order: Order"}
_REQUIREMENTS = {"Powertools": "aws-lambda-powertools[parser]", "fastsqs": "fastsqs"}
_FUNCTION = {"CodeUri": "src", "Handler": "app.handler", "Runtime": "python3.13"}
_TEMPLATE = {
    "Transform": "AWS::Serverless-2016-10-31",
    "Resources": {
        "DefaultFunction": {"Type": "AWS::Serverless::Function", "Properties": _FUNCTION}
    },
}


def as_built(contender):
    """Joblane's comes from `joblane synth`, and a peer's from SAM's default pip build."""
    return _build(contender.split()[0])


def with_bytecode(contender):
    built = as_built(contender)
    return built if contender == "Joblane" else _compile(built)


@functools.cache
def _build(library):
    project = Path(tempfile.mkdtemp(prefix="joblane-benchmark-"))
    atexit.register(shutil.rmtree, project)
    package = project / "src/benchmarks"
    shutil.copytree(
        ROOT / "benchmarks/apps", package / "apps", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "__init__.py").touch()
    pins = _versions(next(PEERS.glob("lib/*/site-packages")))
    (project / "constraints.txt").write_text("\n".join(pins))
    if library == "Joblane":
        _set_up_joblane(project)
    else:
        _set_up_peer(project, library)
    # SAM builds with the Python on PATH, which must have pip and be the one that is measured.
    path = f"{PYTHON.resolve().parent}{os.pathsep}{os.environ['PATH']}"
    with mock.patch.dict(os.environ, PATH=path):
        sam("build", cwd=project)
    artefact = project / ".aws-sam/build/DefaultFunction"
    strays = {pin for pin in _versions(artefact) - pins if not pin.startswith("joblane==")}
    verify(f"{library}, versions that the others lack", strays, set())
    verify(f"{library}, bytecode", any(artefact.rglob("*.pyc")), library == "Joblane")
    return artefact


def _set_up_joblane(project):
    run(Path(sys.executable).with_name("uv"), "build", "--wheel", "--out-dir", project / "dist")
    (project / "requirements.txt").write_text(str(next(project.glob("dist/*.whl"))))
    for kind, parameters in _PARAMETERS.items():
        app = project / f"src/benchmarks/apps/joblane_{kind}.py"
        unused = "".join(
            f"\n@router.job\ndef unused_{number}({parameters}) -> None:\n    print({number})\n"
            for number in range(DECLARED - 1)
        )
        app.with_stem(f"{app.stem}_many").write_text(app.read_text() + unused)
    (project / "pyproject.toml").write_text('[tool.joblane]\napp = "benchmarks.apps.joblane_plain"')
    run(sys.executable, "-P", "-B", "-m", "joblane", "synth", cwd=project)


def _set_up_peer(project, library):
    requirements = f"-c {project / 'constraints.txt'}\n{_REQUIREMENTS[library]}\n"
    (project / "src/requirements.txt").write_text(requirements)
    (project / "template.json").write_text(json.dumps(_TEMPLATE))


@functools.cache
def _compile(artefact):
    copy = shutil.copytree(artefact, artefact.with_name("compiled"))
    run(PYTHON, "-m", "compileall", "-q", "-j0", "--invalidation-mode", "unchecked-hash", copy)
    return copy


def _versions(folder):
    found = importlib.metadata.distributions(path=[str(folder)])
    return {f"{each.name}=={each.version}" for each in found}
