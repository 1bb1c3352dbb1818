"""Projects unlike the example, from `joblane init` to a job that has run on the stack."""

import shutil
import sys
from pathlib import Path

import pytest

from support.accounts import Account
from support.emulators import eventually, ministack, sam
from support.projects import Project
from support.stacks import lint

pytestmark = pytest.mark.deployed
UV = ("-m", "uv", "-q")
POETRY = (*UV, "tool", "run", "--from", "poetry>=2.1,<3", "poetry")
JOBS = """
    from pathlib import Path
    from zoneinfo import ZoneInfo

    from joblane import Queue, Router
    from lib.rates import RATE

    router = Router([Queue("default"), Queue("mail")])
    handler = router.handler

    @router.job("Report", track=True)
    def report():
        import fastapi, sqlalchemy

        mail = (Path(__file__).parents[1] / "templates/mail.txt").read_text()
        return [sqlalchemy.__version__, RATE, mail, ZoneInfo("Asia/Tokyo").key]
"""
ASK = "from shop.jobs import report; print(report.enqueue().result(60))"
SAMCONFIG = """
    version = 0.1
    [default.build.parameters]
    cached = true
    parallel = true
    [default.deploy.parameters]
    resolve_s3 = true
    capabilities = "CAPABILITY_IAM"
"""
SAM_PROJECT = """
    AWSTemplateFormatVersion: 2010-09-09
    Transform: AWS::Serverless-2016-10-31
    Globals:
      Function: {Timeout: 10, Runtime: python3.13}
    Resources:
      Orders: {Type: "AWS::Serverless::SimpleTable"}
      ApiFunction:
        Type: AWS::Serverless::Function
        Properties:
          CodeUri: api/
          Handler: web.handler
          Policies:
            - DynamoDBCrudPolicy: {TableName: !Ref Orders}
          Events:
            Post: {Type: HttpApi, Properties: {Path: /greet, Method: post}}
    Outputs:
      Api: {Value: !Ref ApiFunction}
      Orders: {Value: !Ref Orders}
"""


@pytest.fixture(scope="module")
def account():
    with ministack() as endpoint:
        yield Account(endpoint)


@pytest.fixture
def site(tmp_path, account):
    project = Project(tmp_path / "shop")
    (project.root / "pyproject.toml").unlink()
    project.env = account.env | {"POETRY_VIRTUALENVS_CREATE": "false", "UV_PYTHON": sys.executable}
    return project


def add_code(site):
    site.write("src/shop/__init__.py", "")
    site.write("src/shop/jobs.py", JOBS)
    site.write("src/shop/.env", "SECRET=1")
    site.write("src/lib/rates.py", "RATE = 2")
    site.write("src/templates/mail.txt", "Hello")
    site.write(".python-version", "3.13")


def deploy_from_a_clone(site, account, stack):
    """As CI would: elsewhere, with none of this checkout's own state."""
    clone = site.root.with_name("clone")
    shutil.copytree(site.root, clone, ignore=shutil.ignore_patterns(".joblane", ".venv"))
    shutil.rmtree(site.root)
    site.root = clone
    path = f"{Path(sys.executable).parent}:{account.env['PATH']}"
    built = sam("build", cwd=clone, PATH=path)
    sam("deploy", "--stack-name", stack, cwd=clone, endpoint=account.endpoint)
    site.env |= {"JOBLANE_STACK": stack, "PYTHONPATH": "src"}
    return built


def assert_runs_what_was_locked(site, built):
    artefact = site.root / ".aws-sam/build/DefaultFunction"
    assert built.count("Shared the build") == 1
    assert [name for name in ("pytest", "click", "shop/.env") if (artefact / name).exists()] == []
    assert (artefact / "tzdata").is_dir()
    assert site.python("-c", ASK).stdout.strip() == "['2.0.44', 2, 'Hello', 'Asia/Tokyo']"


def test_a_uv_project_runs_the_versions_in_its_lock(site, account):
    add_code(site)
    pyproject = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.13"\n'
    needs = (
        'dependencies = ["fastapi", "sqlalchemy[asyncio]%s"]\n[dependency-groups]\ndev = ["pytest"]'
    )
    for pin in ("==2.0.44", ">=2"):
        site.write("pyproject.toml", pyproject + needs % pin)
        site.python(*UV, "lock")
    site.cli("init")
    assert_runs_what_was_locked(site, deploy_from_a_clone(site, account, "uv"))


def test_a_poetry_project_runs_the_versions_in_its_lock(site, account):
    add_code(site)
    pyproject = """
        [tool.poetry]
        package-mode = false
        [tool.poetry.dependencies]
        python = "^3.13"
        fastapi = "*"
        sqlalchemy = "%s"
        [tool.poetry.group.dev.dependencies]
        pytest = "*"
    """
    for pin in ("2.0.44", "^2"):
        site.write("pyproject.toml", pyproject % pin)
        site.python(*POETRY, "lock")
    site.cli("init")
    assert_runs_what_was_locked(site, deploy_from_a_clone(site, account, "poetry"))
    path = site.root / "pyproject.toml"
    path.write_text(path.read_text().replace('"^2"', '"^2.1"'))
    options = "--runtime", "python3.13", "--code", "src", "--handler", "shop.jobs.handler"
    assert "poetry lock" in site.cli("build", *options, "../stale", code=1).stderr


def test_an_existing_sam_projects_function_enqueues_jobs_in_the_same_stack(site, account):
    def outputs():
        [stack] = account.client("cloudformation").describe_stacks(StackName="own")["Stacks"]
        return {each["OutputKey"]: each["OutputValue"] for each in stack["Outputs"]}

    site.write("template.yaml", SAM_PROJECT)
    site.write("api/web.py", "def handler(event, context): return 'before'")
    site.write("api/requirements.txt", "idna==3.10")
    site.write("samconfig.toml", SAMCONFIG)
    sam("deploy", "--stack-name", "own", cwd=site.root, endpoint=account.endpoint)
    before = outputs()
    site.cli("init")
    own = site.root / "infra/app.yaml"
    own.write_text(
        own.read_text().replace(
            "  ApiFunction:\n", "  ApiFunction:\n    Metadata: {Joblane: producer}\n"
        )
    )
    site.write(
        "api/web.py",
        """
        import idna
        from jobs import greet

        def handler(event, context):
            return greet.options(channel="api").enqueue(name=idna.__version__).id
        """,
    )
    site.cli("synth")
    lint(site.root)
    deploy_from_a_clone(site, account, "own")
    assert before.items() < outputs().items()
    assert "FunctionError" not in account.client("lambda").invoke(FunctionName=before["Api"])
    ask = "from jobs import router; print([*router.channel('api').results(timeout=2)])"
    eventually(lambda: "Hello, 3.10!" in site.python("-c", ask, PYTHONPATH="api").stdout)


def test_a_failed_first_deploy_leaves_nothing(site):
    site.cli("init")
    broken = "{Type: 'AWS::CloudWatch::Alarm', DependsOn: [DefaultMapping, SchedulerRole]}"
    site.write("infra/broken.yaml", f"Resources: {{Broken: {broken}}}")
    site.cli("synth")
    with ministack() as endpoint:
        account = Account(endpoint)
        with account.bucket() as bucket, pytest.raises(AssertionError, match="ROLLBACK_COMPLETE"):
            sam(
                "deploy", "--no-resolve-s3", "--s3-bucket", bucket, cwd=site.root, endpoint=endpoint
            )
        assert account.leftovers() == []
