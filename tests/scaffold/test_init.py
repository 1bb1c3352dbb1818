import shutil
import tomllib

import pytest
import yaml

from joblane.scaffold.origin import find_origin

from support.projects import Project
from support.wheels import wheel

VERSION = find_origin(None).version
WHEEL = f"infra/bundle/joblane-{VERSION}-py3-none-any.whl"
BUILT_BY = '[project]\nname = "site"\n[build-system]\nbuild-backend = "%s"\n'
SAM = """\
# Mine.
Transform: AWS::Serverless-2016-10-31
Globals:
  Function: {Timeout: 3, Runtime: python3.12}
Resources:
  Api:
    Type: AWS::Serverless::Function
    Properties: {CodeUri: api/, Handler: web.handler}
"""


@pytest.fixture
def site(tmp_path):
    project = Project(tmp_path / "site")
    (project.root / "pyproject.toml").unlink()
    return project


def read(site, name):
    return (site.root / name).read_text()


def snapshot(site):
    return {path: path.read_bytes() for path in site.root.rglob("*") if path.is_file()}


def test_a_new_project_passes_its_tests_and_runs_with_no_edit(project):
    project.cli("init", "My Jobs")
    project.root /= "My Jobs"
    assert "2 passed" in project.python("-m", "pytest", "-q").stdout
    project.cli("synth", "--check")
    assert "tidied" in project.cli("dev", "--until-idle").stdout


def test_the_dependency_is_a_wheel_in_the_project_that_has_all_of_joblane(site):
    site.cli("init")
    [needs] = tomllib.loads(read(site, "pyproject.toml"))["project"]["dependencies"]
    assert needs == f"joblane @ {{root:uri}}/{WHEEL}"
    code = "import joblane.cli.commands, joblane; print(joblane.__file__)"
    assert WHEEL in site.python("-c", code, PYTHONPATH=WHEEL).stdout


def test_a_url_that_others_can_reach_is_used_as_it_is(site):
    site.cli("init", "--from", "git+https://example.com/joblane.git@v1")
    assert "joblane @ git+https://example.com/joblane.git@v1" in read(site, "pyproject.toml")
    assert not (site.root / WHEEL).exists()


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("requirements.txt", "django==6.0\njoblane\n", f"django==6.0\n./{WHEEL}\n"),
        ("requirements.txt", "-e /home/ada/joblane\n", f"./{WHEEL}\n"),
        ("pyproject.toml", BUILT_BY % "setuptools.build_meta", f'["joblane @ file:{WHEEL}"]'),
        ("pyproject.toml", BUILT_BY % "hatchling.build", f'["joblane @ {{root:uri}}/{WHEEL}"]'),
        ("pyproject.toml", BUILT_BY % "uv_build", f'["joblane=={VERSION}"]'),
        ("pyproject.toml", '[project]\nrequires-python = ">=3.9"', "python_version >= '3.11'"),
        ("pyproject.toml", '[project]\nrequires-python = "~=3.12.1"', 'runtime = "python3.12"'),
        ("pyproject.toml", '[project]\nname = "site"\n[tool.uv]\n', f'{{path = "{WHEEL}"}}'),
        ("pyproject.toml", '[project]\nname = "site"\n[tool.uv]\n', '"pytest"]'),
        (
            "pyproject.toml",
            BUILT_BY.replace("[b", f'dependencies = ["joblane @ file:{WHEEL}"]\n[tool.uv]\n[b'),
            "joblane==",
        ),
        ("pyproject.toml", '[tool.poetry.dependencies]\npython = ">=3.13"\n', '">=3.11,<4"'),
        (
            "pyproject.toml",
            '[tool.poetry.dependencies]\npython = "^3.11"\n',
            f'{{path = "{WHEEL}"}}',
        ),
    ],
    ids=range(12),
)
def test_an_existing_project_gets_the_dependency_in_its_own_form(site, name, before, after):
    site.write(name, before)
    site.cli("init")
    assert after in read(site, name)


def test_compiled_requirements_keep_their_indexes_and_a_relative_wheel(site):
    heading = "# By pip-compile.\n--no-index\n--find-links wheels\n\n"
    site.write("wheels/README", "")
    needs = {"aws_lambda_powertools": "3.99", "boto3": "1.99", "pydantic": "2.99", "tzdata": "1"}
    for name, version in needs.items():
        wheel(site.root / "wheels", name, version)
    site.write("requirements.in", "")
    site.write("requirements.txt", heading)
    site.cli("init")
    assert read(site, "requirements.txt").startswith(heading)
    assert f"joblane @ file:{WHEEL}" in read(site, "requirements.txt")


def test_pins_that_cannot_be_brought_up_to_date_are_an_error(site):
    site.write("requirements.in", "./no-such-folder\n")
    site.write("requirements.txt", "--no-index\n")
    assert "could not be brought up to date" in site.cli("init", code=1).stderr


def test_it_reports_exactly_what_it_changes_and_changes_nothing_twice(site):
    mine = {"pyproject.toml": '[project]\nname = "site"  # Mine.\n', ".gitignore": "*.whl"}
    for name, text in (mine | {"main.py": "", "jobs.py": "SALARIES = []"}).items():
        site.write(name, text)
    before = snapshot(site)
    said = site.cli("init").stdout.replace(":", "").splitlines()
    after = snapshot(site)
    changed = {str(p.relative_to(site.root)) for p in after if after[p] != before.get(p)}
    reported = {line.split()[1] for line in said if line.startswith(("Wrote", "Changed"))}
    assert reported == {name for name in changed if not name.startswith(".joblane")}
    assert "# Mine." in read(site, "pyproject.toml")
    assert read(site, ".gitignore").split() == [
        *("*.whl", ".joblane/", ".aws-sam/", "!infra/bundle/*.whl")
    ]
    assert "Greet" in site.cli("jobs").stdout
    site.cli("init")
    assert snapshot(site) == after


def test_an_existing_sam_template_becomes_part_of_one_stack(site):
    site.write("template.yml", SAM)
    site.write("api/requirements.txt", "requests")
    assert "Moved   template.yml to infra/app.yaml" in site.cli("init").stdout
    assert read(site, "infra/app.yaml") == SAM
    assert read(site, "requirements.txt") == f"-r api/requirements.txt\n./{WHEEL}\n"
    resources = yaml.safe_load(read(site, "template.yaml"))["Resources"]
    assert resources["Api"] == yaml.safe_load(SAM)["Resources"]["Api"]
    assert resources["DefaultFunction"]["Properties"]["CodeUri"] == "api"


def test_a_template_that_cannot_be_merged_stays_where_it_was(site):
    site.write("template.yaml", f"{SAM}  AlarmTopic: {{Type: 'AWS::SNS::Topic'}}\n")
    assert "already declares 'AlarmTopic'" in site.cli("init", code=1).stderr
    assert read(site, "template.yaml").startswith(SAM)


def test_a_file_that_is_not_a_template_is_kept(site):
    site.write("template.yaml", "mine")
    assert "none was generated" in site.cli("init").stdout
    assert read(site, "template.yaml") == "mine"


def test_make_finds_the_command_that_ran_synth(site):
    site.cli("init")
    make = f"import os; os.execv({shutil.which('make')!r}, 'make -f infra/bundle/Makefile'.split())"
    site.write("out/mine", "")
    assert "out is not empty" in site.python("-c", make, ARTIFACTS_DIR="out", code=2).stderr
