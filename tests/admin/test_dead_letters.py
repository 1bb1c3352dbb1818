import json
import signal
import subprocess
import sys

import pytest

from support.emulators import eventually

JOBS = """
    def work(ctx: Context, n: int, why: str = "no stock"):
        if not os.path.exists("fixed"):
            raise Permanent(f"{why} for order {n}")
        note(f"{ctx.id} {n} {ctx.attempt}")

    bill = router.job("Bill", once=True)(work)
    ship = router.job("Ship", queue="orders")(work)

    @router.job("Tidy", schedule=Schedule(every=3600))
    def tidy(): ...

    from joblane.core.ports import Address
    backend, default = router.system.backend, router.registry.queues["default"]

    def drain():
        for queue in router.registry.queues.values():
            while records := backend.receive(Address(queue), 10):
                failed = str(handler({"Records": records}, None))
                done = [r["receiptHandle"] for r in records if r["messageId"] not in failed]
                backend.delete(Address(queue), done)
"""


@pytest.fixture
def app(project):
    project.app(JOBS, "Router([Queue('default'), Queue('orders', fifo=True)])")
    project.script("""
        router.enqueue_many(bill.options(key=f"b{n}").prepare(n) for n in range(25))
        bill.options(key="odd").enqueue(0, "\\x9b2Jbad card")
        drain()
    """)
    return project


def listed(app, *options, **more):
    return json.loads(app.cli("dead", "list", "--json", *options, **more).stdout)


def fix_and_drain(app):
    app.write("fixed", "")
    app.script("drain()")
    return app.notes()


def test_status_counts_each_queue_and_times_each_schedule(app):
    app.cli("dev", "--until-idle")
    app.script("bill.enqueue(1), bill.options(delay=99).enqueue(1), ship.enqueue(1)")
    app.script("backend.receive(Address(default), 1)")
    found = json.loads(app.cli("status", "--json").stdout)
    default, orders = ([*queue.values()] for queue in found["queues"])
    assert default[:5] == ["default", 0, 1, 1, 26]
    assert orders[:5] == ["orders", 1, 0, 0, 0]
    assert orders[5] > 0
    assert found["schedules"][0]["last_run"] < found["schedules"][0]["next_run"]
    with app.running("-m", "joblane", "status", "--watch"):
        app.logged("Next run", 2)


def test_list_groups_by_cause_and_looking_changes_nothing(app):
    _, stock, card = app.cli("dead", "list").stdout.splitlines()
    assert stock.split()[:2] == ["Bill", "25"]
    assert "\\x9b2Jbad card" in card
    shown = app.cli("dead", "show", "odd").stdout
    assert '"n": 0' in shown
    assert "raise Permanent" in shown
    assert "\x9b" not in shown
    [odd] = listed(app, "--error", "BAD CARD", "--since", "1h")
    assert (odd["id"], odd["job"], odd["attempts"]) == ("odd", "Bill", 1)
    assert len(listed(app)) == 26
    assert listed(app, "--since", "2999-01-01T00:00Z") == []
    for command in (["show"], ["redrive", "--yes"]):
        assert "No dead letter" in app.cli("dead", *command, "nope", code=1).stderr


def test_a_letter_that_sqs_moved_is_listed_and_redriven(app):
    app.script("""
        bill.options(key="moved").enqueue(7)
        while backend.receive(Address(default), 1, visibility=0): ...
    """)
    [letter] = listed(app, "moved")
    assert (letter["job"], letter["error_type"], letter["attempts"]) == ("Bill", "MovedBySqs", None)
    app.cli("dead", "redrive", "moved", "--yes")
    assert fix_and_drain(app) == ["moved 7 1"]


def test_nothing_changes_without_a_choice_and_a_confirmation(app):
    app.cli("dead", "redrive", "--yes", code=2)
    assert "Would delete 26" in app.cli("dead", "delete", "--all", "--dry-run").stdout
    app.cli("dead", "delete", "--all", input="n\n", code=1)
    assert "Deleted 1 letter." in app.cli("dead", "delete", "odd", input="y\n").stdout
    assert len(listed(app)) == 25
    assert fix_and_drain(app) == []


def test_a_redriven_job_keeps_its_id_and_gets_fresh_attempts(app):
    app.script("""
        from joblane.core.ports import Outgoing
        body = '{"job": "Bill", "data": {"n": 99}, "runs": 7}'
        backend.send(Address(default), [Outgoing(body, 0)])
        drain()
    """)
    [letter] = listed(app, "--error", "order 99")
    app.cli("dead", "redrive", "b3", letter["id"], "--yes")
    assert fix_and_drain(app) == ["b3 3 1", f"{letter['id']} 99 1"]
    assert len(listed(app)) == 25


def test_jobs_that_die_again_do_not_make_it_loop(app):
    with app.running("-m", "joblane", "worker"):
        app.logged("worker started")
        assert "Redrove 26" in app.cli("dead", "redrive", "--all", "--yes", "--rate", "20").stdout
        app.logged('"outcome":"dead"', 26)
    assert len(listed(app)) == 26


def test_an_interrupted_redrive_loses_nothing_and_hides_nothing(app):
    with app.running(
        "-m", "joblane", "dead", "redrive", "--error", "stock", "-y", "--rate", "2"
    ) as process:
        eventually(lambda: json.loads(app.cli("status", "--json").stdout)["queues"][0]["waiting"])
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 1
    app.cli("dead", "redrive", "--all", "--yes")
    assert len(fix_and_drain(app)) == 26


def test_a_long_fifo_group_is_never_presented_as_whole_and_goes_back_in_order(app):
    app.script(
        "router.enqueue_many(ship.options(key=f's{n}').prepare(n) for n in range(35)); drain()"
    )
    partial = app.cli("dead", "list", "--json", "--queue", "orders", code=3)
    assert len(json.loads(partial.stdout)) == 10
    assert "25 letters" in partial.stderr
    assert len(listed(app, "--job", "Ship", "--rotate")) == 35
    app.cli("dead", "show", "s15", "--rotate")
    assert "Deleted 1" in app.cli("dead", "delete", "s20", "--rotate", "--yes").stdout
    app.cli("dead", "redrive", "--job", "Ship", "--yes")
    assert fix_and_drain(app) == [f"s{n} {n} 1" for n in range(35) if n != 20]


def test_export_edit_and_import(app):
    app.cli("dead", "export", "b1", "b2", "-o", "out.jsonl")
    app.cli("dead", "export", "-o", "out.jsonl", code=1)
    path = app.root / "out.jsonl"
    text = path.read_text()
    path.write_text(text.replace('"n": 2', '"n": "two"'))
    assert "Line 2: Invalid data" in app.cli("dead", "import", "out.jsonl", code=1).stderr
    path.write_bytes(
        text.replace('"n": 2', '"n": 20').replace("\n", "\r\n\r\n").encode("utf-8-sig")
    )
    assert "Enqueued 2" in app.cli("dead", "import", "out.jsonl").stdout
    assert fix_and_drain(app) == ["b1 1 1", "b2 20 1"]


@pytest.mark.parametrize(
    ("samconfig", "env", "fix"),
    [
        ("", {}, "--stack"),
        ('[default.deploy.parameters]\nstack_name = "a"\nprofile = "nope"', {}, "--profile"),
        (
            '[default.global.parameters]\nstack_name = "a"',
            {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""},
            "Log in",
        ),
    ],
    ids=["stack", "profile", "credentials"],
)
def test_what_is_missing_is_named_in_one_line(project, samconfig, env, fix):
    project.app("")
    project.write("samconfig.toml", samconfig)
    said = project.cli("dead", "list", code=1, JOBLANE_LOCAL="", **env).stderr
    assert fix in said
    assert said.count("\n") == 1


def test_a_confirmation_covers_only_the_letters_that_were_shown(app):
    command = [sys.executable, "-m", "joblane", "dead", "delete", "--all"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=app.root, env=app.env, text=True, **pipes) as process:
        assert process.stderr.read(9) == "Delete 26"
        app.script("bill.options(key='late').enqueue(1); drain()")
        assert "Deleted 26" in process.communicate("y\n", timeout=30)[0]
    assert [letter["id"] for letter in listed(app)] == ["late"]
