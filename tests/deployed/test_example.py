"""The example application, through `sam build` and `sam deploy`."""

import json
import subprocess
import urllib.request

import pytest

from support.emulators import TOOLS, environment, eventually, free_port, serving
from support.projects import example
from support.stacks import deployed, lint

pytestmark = pytest.mark.deployed


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with deployed(example(tmp_path_factory.mktemp("shop")), "shop") as stack:
        yield stack


def test_the_translated_template_passes_cfn_lint(shop):
    lint(shop.project.root)


def test_the_artefact_has_working_bytecode_and_no_command_line_dependencies(shop):
    artefact = shop.project.root / ".aws-sam/build/DefaultFunction"
    assert not any((artefact / name).exists() for name in ("click", "rich", "yaml", "watchfiles"))
    command = [TOOLS / "runtime/bin/python", "-B", "-v", "-c", "import shop.jobs"]
    said = subprocess.run(command, cwd=artefact, capture_output=True, text=True).stderr
    loaded = [
        line for line in said.splitlines() if "code object from" in line and str(artefact) in line
    ]
    assert len(loaded) > 50
    assert all(line.endswith(".pyc'") for line in loaded)


def test_the_artefact_runs_sample_events_under_the_runtime_interface_emulator(shop, tmp_path):
    [emulator] = TOOLS.glob("sam/lib/*/site-packages/samcli/local/rapid/aws-lambda-rie-x86_64")
    emulator.chmod(0o755)
    port, root = free_port(), shop.project.root
    command = [
        emulator,
        "--runtime-interface-emulator-address",
        f"127.0.0.1:{port}",
        "--runtime-api-address",
        f"127.0.0.1:{free_port()}",
        TOOLS / "runtime/bin/python",
        "-m",
        "awslambdaric",
        "shop.jobs.handler",
    ]
    env = environment(
        AWS_SAM_LOCAL="true",
        AWS_LAMBDA_FUNCTION_TIMEOUT="20",
        JOBLANE_QUEUE_DEFAULT="DefaultQueue",
        JOBLANE_TABLE="JobTable",
        JOBLANE_PARTIAL_BATCH="1",
    )
    events = [path.read_bytes() for path in sorted(root.glob("infra/events/*.json"))]
    events.append(
        b"".join(events).partition(b"\n}\n")[0].replace(b"ExpireSessions", b"Nope") + b"}"
    )
    url = f"http://127.0.0.1:{port}/2015-03-31/functions/function/invocations"
    with (
        open(tmp_path / "log", "w") as log,
        serving(command, port, env, cwd=root / ".aws-sam/build/DefaultFunction", stdout=log),
    ):
        answers = [json.load(urllib.request.urlopen(url, event, 30)) for event in events]
    assert [len(answer["batchItemFailures"]) for answer in answers] == [0] * (len(events) - 1) + [1]
    assert "would return a message" in (tmp_path / "log").read_text()


def test_a_success_a_retry_of_only_the_failed_message_and_a_dead_letter(shop):
    shop.produce("""
from shop.jobs import router, send_welcome_email as job
hosts = {"ok": "example.com", "slow": "slow.example", "blocked": "blocked.example"}
router.enqueue_many(job.options(key=key).prepare(f"a@{host}") for key, host in hosts.items())
""")
    eventually(lambda: "slow" in shop.ids("finished"), 60, 0.5)
    assert shop.ids("finished").count("ok") == 1
    assert set(shop.ids("retrying")) == {"slow"}
    assert shop.dead()["blocked"]["joblane.message"] == "address is blocked"


def test_fifo_order(shop):
    statuses = ["placed", "paid", "shipped", "cancelled"]
    shop.produce(f"""
from shop.jobs import router, update_order as job
router.enqueue_many(
    job.options(group=order).prepare({{"order_id": order, "status": status, "total": "1.50"}})
    for status in {statuses} for order in "ABCDE"
)
""")
    eventually(lambda: len(shop.logs(message="order updated")) == 20, 60, 0.5)
    for order in "ABCDE":
        lines = sorted(shop.logs(order=order), key=lambda line: line["timestamp"])
        assert [line["status"] for line in lines] == statuses


def test_an_order_goes_through_its_chain_or_its_fraud_branch(shop):
    said = shop.produce("""
from shop.jobs import *
good = fulfil.options(key="G").enqueue(Order(order_id="G", total=1))
fulfil.options(key="F").enqueue(Order(order_id="F", total=9000))
print(good.result(60).reference)
try:
    router.handle("F").result(60)
except BusinessError as error:
    print(error.code)
""")
    assert said.split() == ["pay-G", "FRAUD"]
    eventually(
        lambda: shop.logs(order="G", message="shipped") and shop.logs(order="F", code="FRAUD")
    )


def test_a_group_is_followed_to_its_end(shop):
    data = '{"products": 200}'
    done = shop.project.cli(
        "enqueue", "ReindexCatalogue", "--data", data, "--follow", **shop.as_producer
    )
    assert "200/200" in done.stdout
    assert len(eventually(lambda: shop.logs(message="index published", done=200, dead=0))) == 1


def test_a_long_delay_is_handed_to_scheduler(shop):
    shop.produce("""
from shop.jobs import send_welcome_email as job
job.options(delay=86_400).enqueue(to="<aws.scheduler.execution-id>")
""")
    scheduler, group = shop.client("scheduler"), shop.outputs["JoblaneSchedulerGroup"]
    [found] = scheduler.list_schedules(GroupName=group, NamePrefix="delay-")["Schedules"]
    schedule = scheduler.get_schedule(GroupName=group, Name=found["Name"])
    assert schedule["ActionAfterCompletion"] == "DELETE"
    assert "<" not in schedule["Target"]["Input"]


def test_check_finds_the_live_schedule_and_a_fifo_group_of_letters_is_reached_whole(shop):
    assert "schedule" not in shop.project.cli("check").stdout
    for n in range(25):
        shop.client("sqs").send_message(
            QueueUrl=shop.outputs["JoblaneDeadOrders"],
            MessageBody=json.dumps({"job": "UpdateOrder", "id": str(n)}),
            MessageGroupId="A",
        )
    listing = "dead", "list", "--json", "--queue", "orders"
    assert "15 letters" in shop.project.cli(*listing, code=3).stderr
    found = json.loads(shop.project.cli(*listing, "--rotate").stdout)
    assert [letter["id"] for letter in found] == [str(n) for n in range(25)]


def test_a_second_stack_fits_beside_the_first(shop):
    recorded = set(shop.calls)
    shop.deploy_as("staging")
    [other] = shop.client("cloudformation").describe_stacks(StackName="staging")["Stacks"]
    shop.account.remove("staging")
    # Its functions go through the same proxy, under the same names.
    shop.calls -= {call for call in shop.calls - recorded if "staging" in call[2]}
    assert not {each["OutputValue"] for each in other["Outputs"]} & set(shop.outputs.values())


def test_the_schedule_fires(shop):
    assert eventually(
        lambda: shop.logs(job="ExpireSessions", message="expired", service="shop"), 100, 1
    )


def test_the_generated_policies_cover_every_call(shop):
    made = {action for _, action, _ in shop.calls}
    assert {"sqs:ChangeMessageVisibility", "dynamodb:PutItem", "iam:PassRole"} <= made
    assert shop.denied() == []
    shop.calls.add(
        (
            "OrdersFunction",
            "sqs:DeleteMessage",
            ":" + shop.outputs["JoblaneQueueDefault"].split("/")[-1],
        )
    )
    assert len(shop.denied()) == 1
