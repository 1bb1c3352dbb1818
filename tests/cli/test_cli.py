import json

import pytest

JOBS = '''
    @router.job("Divide", retry=Retry(attempts=2, backoff=0.1))
    def divide(a: float, b: float = 1) -> float:
        """Divide two numbers."""
        return a / b

    @router.job("Tidy", schedule=Schedule(every=3600))
    def tidy():
        note("tidied")

    @router.job("Shout")
    def shout(text: str):
        raise Permanent(text)
'''


@pytest.fixture
def app(project):
    project.app(JOBS)
    return project


def test_jobs_lists_parameters_policies_and_next_runs(app):
    table = app.cli("jobs").stdout
    assert all(
        text in table for text in ("a: float, b?: float", "2 attempts", "rate(1 hour), next")
    )
    divide, _, tidy = json.loads(app.cli("jobs", "--json").stdout)
    assert (divide["description"], divide["output_schema"]) == (
        "Divide two numbers.",
        {"type": "number"},
    )
    assert divide["input_schema"]["required"] == ["a"]
    assert tidy["schedules"][0]["next_run"]


def test_invoke_prints_the_output_and_fails_when_the_job_does(app):
    done = app.cli("invoke", "Divide", "--data", "-", input='{"a": 1, "b": 4}', JOBLANE_LOCAL="")
    assert json.loads(done.stdout)["output"] == 0.25
    assert (
        "ZeroDivisionError"
        in app.cli("invoke", "Divide", "--data", '{"a": 1, "b": 0}', code=1).stderr
    )


@pytest.mark.parametrize(
    ("arguments", "code", "problem"),
    [
        (["invoke", "divide"], 1, "Did you mean 'Divide'"),
        (["invoke", "Divide", "--data", "{a: 1}"], 2, "not JSON"),
        (["enqueue", "Divide"], 1, "a: Field required"),
        (["--app", "nope:router", "jobs"], 1, "No module 'nope'"),
        (["jobs", "--app", "app:routr"], 1, "Did you mean 'router'"),
    ],
)
def test_a_mistake_gets_a_line_not_a_traceback(app, arguments, code, problem):
    said = app.cli(*arguments, code=code).stderr
    assert problem in said
    assert "Traceback" not in said


def test_an_event_file_runs_through_the_handler(app):
    (app.root / "data.json").write_bytes('{"a": 6}\r\n'.encode("utf-16"))
    app.cli("event", "Divide", "--data", "@data.json", "-o", "infra/events/Divide.json")
    done = app.script(
        "import json; print(handler(json.load(open('infra/events/Divide.json')), None))"
    )
    assert '"Finished":1' in done.stdout
    assert "{'batchItemFailures': []}" in done.stdout


def test_dev_runs_queues_retries_and_schedules(app):
    good = app.cli("enqueue", "Divide", "--data", '{"a": 1}').stdout.strip()
    app.cli("enqueue", "Divide", "--data", '{"a": 1, "b": 0}', "--key", "bad")
    app.cli("enqueue", "Shout", "--data", '{"text": "\\u001b[2Jboo"}')
    said = app.cli("dev", "--until-idle").stdout
    lines = [" ".join(line.split()[1:]) for line in said.splitlines()]
    for start in (
        f"finished Divide {good}",
        "retrying Divide bad attempt 1",
        "dead Divide bad attempt 2",
    ):
        assert any(line.startswith(start) for line in lines)
    assert app.notes() == ["tidied"]
    assert "\\x1b[2Jboo" in said
    assert "\x1b" not in said


def test_dev_reloads_survives_a_syntax_error_and_keeps_its_jobs(project):
    project.app("router.job('Say')(lambda: note('old'))")
    with project.running("-m", "joblane", "dev"):
        project.cli("enqueue", "Say")
        project.logged("finished")
        project.write("app.py", "def broken(:")
        project.logged("did not load")
        project.python("-c", "import joblane; joblane.Router().enqueue('Say', queue='default')")
        project.app("router.job('Say')(lambda: note('new'))")
        project.logged("finished", 2)
    assert project.notes() == ["old", "new"]
