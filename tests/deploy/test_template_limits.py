"""The largest stacks that the docs allow, against AWS's limits."""

import json

import pytest

from support.projects import Project
from support.templates import allowed, filled, of_type, statements

QUEUES = "Router([Queue(f'{n:q>40}') for n in range(25)])"
LARGEST = {
    "25 queues": (
        QUEUES,
        "for n, name in enumerate(router.registry.queues):\n"
        "    router.job(f'{n:j>128}', queue=name, on=EventBridge(f's{n}'))(lambda: 0)",
    ),
    "220 schedules": (
        "Router()",
        "for n in range(220): router.job(f'{n:j>128}', schedule=Schedule(every=300))(lambda: 0)",
    ),
    "40 rules": (
        "Router()",
        "for n in range(40): router.job(f'j{n}', on=EventBridge(f's{n}'))(lambda: 0)",
    ),
    "1,000 jobs": ("Router()", "for n in range(1000): router.job(f'j{n}')(lambda: 0)"),
}


@pytest.fixture(scope="module", params=LARGEST)
def template(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("largest"))
    router, jobs = LARGEST[request.param]
    project.app(jobs, router)
    project.write("pyproject.toml", '[tool.joblane]\napp = "app:router"\nkms_key = "Key"')
    project.write("infra/key.yaml", "Resources: {Key: {Type: 'AWS::KMS::Key'}}")
    return project.template()


def measures(template):
    """Yield each thing that AWS limits, its size and its limit."""
    resources = template["Resources"]

    def size(value):
        return len(json.dumps(filled(value, resources), separators=(",", ":")))

    functions = of_type(resources, "Serverless::Function")
    yield "resources", len(resources) + len(functions), 500
    yield "outputs", len(template["Outputs"]), 200
    yield "template", len(json.dumps(template)), 1_000_000
    yield "logical id", max(map(len, resources)), 255
    for name, function in functions.items():
        yield name, size(function["Properties"]["Environment"]["Variables"]), 4096
    for name in (*functions, *of_type(resources, "IAM::Role")):
        yield name, size(resources[name]["Properties"]["Policies"]), 10_240
    for name, policy in of_type(resources, "IAM::ManagedPolicy").items():
        yield name, size(policy["Properties"]["PolicyDocument"]), 6144
    for name, policy in of_type(resources, "SQS::QueuePolicy").items():
        yield name, size(policy["Properties"]["PolicyDocument"]), 8192
        yield name, sum(len(each["Condition"]) for each in statements(resources, name)), 10
    for name, alarm in of_type(resources, "CloudWatch::Alarm").items():
        yield name, size(alarm["Properties"]["AlarmDescription"]), 1024


def test_it_is_within_every_limit(template):
    assert [each for each in measures(template) if each[1] > each[2]] == []


def test_every_job_is_watched_for_failing(template):
    resources = template["Resources"]
    own = [name for name in resources if name.endswith("FailingAlarm")]
    assert len(own) in (25, 40) or "GROUP BY job" in str(resources["FailingJobsAlarm"])


def test_a_function_without_room_for_the_urls_can_read_them_from_the_stack(project):
    project.app("", QUEUES)
    resources = project.template()["Resources"]
    name, function = next(iter(of_type(resources, "Serverless::Function").items()))
    variables = function["Properties"]["Environment"]["Variables"]
    assert variables["JOBLANE_STACK"] == {"Ref": "AWS::StackName"}
    assert len([each for each in variables if each.startswith("JOBLANE_QUEUE_")]) == 1
    assert allowed(resources, name, "cloudformation:DescribeStacks") == [{"Ref": "AWS::StackId"}]


@pytest.mark.parametrize(
    ("router", "on", "problem"),
    [
        ("Router([Queue(f'q{n}') for n in range(33)])", "None", "characters of"),
        ("Router()", "[EventBridge(f's{n}') for n in range(70)]", "The bytes of"),
        ("Router()", "[S3('b-b', prefix=f'{n}/', suffix='.x') for n in range(31)]", "wildcard"),
    ],
    ids=range(3),
)
def test_a_stack_past_a_limit_is_refused(project, router, on, problem):
    job = f"router.job('Job', queue=next(iter(router.registry.queues)), on={on})(lambda: 0)"
    project.app(job, router)
    assert problem in project.cli("synth", code=1).stderr
