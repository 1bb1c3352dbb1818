"""The files of a new project."""

from __future__ import annotations

import json
import keyword
import re
import sys
from importlib import metadata

from joblane.declarations.errors import ConfigurationError

_JOBS = '''\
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
_TESTS = """\
from {package}.jobs import greet


def test_greet(sandbox):
    greet.enqueue(name="Ada")
    [result] = sandbox.drain()
    result.assert_completed("Hello, Ada!")


def test_tidy_runs_every_hour(sandbox):
    assert [result.name for result in sandbox.advance(2 * 3600)] == ["Tidy", "Tidy"]
"""
_PROJECT = """\
[project]
name = "{stack}"
version = "0.1.0"
requires-python = ">=3.11"
dependencies = [{runtime_needs}]

[project.optional-dependencies]
dev = [{dev_needs}, "pytest"]

[build-system]
requires = ["setuptools>=64"]
build-backend = "setuptools.build_meta"
"""
_OVERLAY = """\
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
_SAM = """\
version = 0.1

[default.global.parameters]
stack_name = "{stack}"

[default.deploy.parameters]
capabilities = "CAPABILITY_IAM"
resolve_s3 = true
"""


class Scaffold:
    def __init__(self, folder_name: str) -> None:
        words = re.findall(r"[a-z0-9]+", folder_name.lower())
        taken = {*sys.stdlib_module_names, *keyword.kwlist, "joblane", "test", "tests"}
        if not words or words[0][0].isdigit() or "_".join(words) in taken:
            words = ["app", *words]
        self.package, self.stack = "_".join(words), "-".join(words)
        self.app = f"{self.package}.jobs:router"

    def pyproject(self, origin: str) -> str:
        needs = {"runtime_needs": f"joblane @ {origin}", "dev_needs": f"joblane[cli] @ {origin}"}
        return _PROJECT.format(stack=self.stack, **{k: json.dumps(v) for k, v in needs.items()})

    def tables(self, source: str) -> dict[str, str]:
        """Return the tables of `[tool]` that the project needs."""
        runtime = f"python3.{sys.version_info.minor}"
        return {
            "joblane": f'[tool.joblane]\napp = "{self.app}"\nruntime = "{runtime}"\n',
            "pytest": f'[tool.pytest.ini_options]\npythonpath = ["{source}"]\n',
        }

    def application(self, source: str) -> dict[str, str]:
        return {
            f"{source}/{self.package}/__init__.py": "",
            f"{source}/{self.package}/jobs.py": _JOBS,
        }

    def tests(self) -> dict[str, str]:
        return {"tests/test_jobs.py": _TESTS.format(package=self.package)}

    def settings(self) -> dict[str, str]:
        return {
            "infra/extra.yaml": _OVERLAY,
            "samconfig.toml": _SAM.format(stack=self.stack),
            ".gitignore": "__pycache__/\n*.egg-info/\n.aws-sam/\n.joblane/\n.venv/\n",
        }


def origin() -> str:
    """Return the wheel, folder or git URL that Joblane was installed from."""
    recorded = metadata.distribution("joblane").read_text("direct_url.json")
    if not recorded:
        raise ConfigurationError(
            "Joblane is on no package index, and its installer did not note where it came from. "
            "Pass that wheel, folder or git URL as --from."
        )
    source = json.loads(recorded)
    url, vcs = source["url"], source.get("vcs_info")
    url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    return f"{url}#subdirectory={source['subdirectory']}" if "subdirectory" in source else str(url)
