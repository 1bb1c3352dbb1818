"""The files of a new project."""

from __future__ import annotations

import json

from joblane.scaffold.origin import Origin

JOBS = '''\
from joblane import Context, Retry, Router, Schedule

router = Router()
handler = router.handler


@router.job("Greet", retry=Retry(attempts=5))
def greet(name: str) -> str:
    """Greet somebody."""
    return f"Hello, {name}!"


@router.job("Tidy", schedule=Schedule(every=3600))
def tidy(ctx: Context) -> None:
    """Run every hour."""
    ctx.logger.info("tidied")
'''
TESTS = """\
from {module} import greet


def test_greet(sandbox):
    greet.enqueue(name="Ada")
    [result] = sandbox.drain()
    result.assert_completed("Hello, Ada!")


def test_tidy_runs_every_hour(sandbox):
    assert [result.name for result in sandbox.advance(2 * 3600)] == ["Tidy", "Tidy"]
"""
_PROJECT = """\
[project]
name = "{name}"
version = "0.1.0"
requires-python = ">=3.11"
dependencies = [{runtime_needs}]

[project.optional-dependencies]
dev = [{dev_needs}, "pytest"]

[dependency-groups]
dev = [{group_needs}, "pytest"]

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[tool.hatch.metadata]
allow-direct-references = true
"""
OVERLAY = """\
# `joblane synth` merges this folder's YAML files into template.yaml. For example:
#
# Globals:
#   Function:
#     Environment:
#       Variables:
#         BUCKET: !Ref Files
#     Policies:
#       - S3ReadPolicy: {BucketName: !Ref Files}
# Resources:
#   Files:
#     Type: AWS::S3::Bucket
"""
SAMCONFIG = """\
version = 0.1

[default.global.parameters]
stack_name = "{stack}"

[default.deploy.parameters]
capabilities = "CAPABILITY_IAM"
resolve_s3 = true
"""
GITIGNORE = "__pycache__/\n*.egg-info/\n.aws-sam/\n.env\n.joblane/\n.venv/\n"


def pyproject(name: str, origin: Origin) -> str:
    # pip finds the wheel through hatchling's {root:uri}, and uv through its own table.
    place = f"{{root:uri}}/{origin.location}" if origin.wheel else origin.location
    needs = [json.dumps(f"joblane{extra} @ {place}") for extra in ("", "[cli]")]
    sources = f'\n[tool.uv.sources]\njoblane = {{ path = "{origin.location}" }}\n'
    # uv installs the group unasked, and only hatchling knows {root:uri}.
    group = json.dumps(f"joblane[cli]=={origin.version}") if origin.wheel else needs[1]
    text = _PROJECT.format(name=name, runtime_needs=needs[0], dev_needs=needs[1], group_needs=group)
    return text + sources * bool(origin.wheel)
