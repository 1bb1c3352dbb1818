"""What release 0.1.0 stored must open whole. Never regenerate these samples; add new ones."""

import json
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import boto3
import yaml

from joblane import Queue
from joblane.admin.dead import Letter
from joblane.core.ports import Address
from joblane.deploy.project import Project
from joblane.deploy.synth import synthesise

from formats.app import FROZEN_AT, attached, build
from support.emulators import ROOT
from support.events import failures, poll, record

SAMPLES = Path(__file__).parent / "formats/v1"


def sample(name):
    return json.loads((SAMPLES / name).read_text())


def test_messages(router, box):
    router.job("Echo")(lambda ctx: [ctx.id, ctx.data, ctx.headers, ctx.attempt, ctx.state])
    for body, expected in sample("messages.json"):
        assert failures(router, record("", body=json.dumps(body), id="m")) == []
        assert box.results[-1].output == expected
    assert [(each.id, each.headers) for each in box.enqueued()] == [("next", {"h": 1})]


def test_a_dead_letter(router):
    letter = Letter.of(router.system, Queue("default"), sample("dead-letter.json"))
    assert letter.summary() == {
        "id": "dead",
        "job": "Work",
        "queue": "default",
        "error": "Permanent: no",
        "error_type": "Permanent",
        "attempts": 1,
        "time": "2027-01-01T00:00:00Z",
    }
    assert "raise Permanent" in letter.traceback
    assert json.loads(letter.body)["data"] == {"does": "die"}


def test_the_local_database_with_work_of_every_kind_under_way(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.executescript((SAMPLES / "local.sql").read_text())
    router, ran = build()
    with attached(router, str(tmp_path / "db")) as clock:
        assert router.handle("done").result(0) == "ok"
        assert [each.kind for each in router.channel("c").events(timeout=0)] == [
            "taken",
            "finished",
        ]
        router.enqueue("Work", {"does": "ok"}, key="done")
        router.complete(sample("token.json"), "answered")
        clock.sleep(3600)
        while poll(router)[0] or poll(router, "orders")[0]:
            pass
        assert sorted(ran) == [
            ("Callback", 2, 0),
            ("Ordered", 1),
            ("Ordered", 2),
            ("Work", "flaky", 2, None),
            ("Work", "ok", 1, None),
            ("Work", "snooze", 1, "rested"),
        ]
        assert router.handle("away").result(0) == "answered"
        assert router.system.backend.depth(Address(Queue("default"), dead=True)).waiting == 1


def test_table_items(router, cloud):
    for item in sample("table.json"):
        item["expires"]["N"] = str(int(item["expires"]["N"]) - FROZEN_AT + int(time.time()))
        boto3.client("dynamodb").put_item(TableName=cloud.variables["JOBLANE_TABLE"], Item=item)
    router.job("Work", once=True)(lambda ctx: ran.append(ctx.attempt))
    ran = []
    assert router.handle("done").result(0) == "ok"
    assert [each.cursor for each in router.channel("c").events(timeout=0)] == ["1", "2"]
    assert router.system.store.increment(("channel#events#c", "#"), time.time() + 60) == 3
    assert router.system.store.mark(("group#g", "0/00000000"), {"1": [0, 1]}, time.time() + 60) == {
        "0": [1, 0],
        "1": [0, 1],
    }
    done = record("", body='{"job": "Work", "id": "done"}')
    assert failures(router, done, record("Work", id="flaky", receives=2)) == []
    assert ran == [2]


def test_logical_ids(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])  # loading a project adds its folders
    generated = {file.path.name: file.text for file in synthesise(Project(start=ROOT)).files}
    resources = yaml.safe_load(generated["template.yaml"])["Resources"]
    assert [name for name in sample("logical-ids.json") if name not in resources] == []
