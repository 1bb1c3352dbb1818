"""Which ticks a deployed schedule makes, and in which stage."""

import json
from datetime import UTC, datetime

import pytest

from joblane import DeclarationError, Router, Schedule
from joblane.model.cron import Cron
from joblane.model.message import format_time
from joblane.testing import Sandbox

from support.projects import Project

START = datetime(2027, 1, 4, 9, 17, 23, tzinfo=UTC)
MINUTES = [1, 5, 7, 45, 60, 90, 300, 720, 1440, 1500, 7 * 1440, 14 * 1440, 30 * 1440]
STAGED = """
    router.job("Bill", schedule=Schedule(every=60, stages=["prod", "live"]))(lambda: note("bill"))
    router.job("Tidy", schedule=Schedule(every=60))(lambda: note("tidy"))
"""


@pytest.fixture(scope="module")
def schedules(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("intervals"))
    project.app(
        f"""
        for n in {MINUTES}:
            schedule = Schedule(every=60 * n, timezone="Asia/Kolkata")
            router.job(f"J{{n}}", schedule=schedule)(lambda: 0)
        """
    )
    return project.template()["Resources"]


@pytest.mark.parametrize("minutes", MINUTES)
def test_scheduler_and_the_sandbox_run_an_interval_at_the_same_times(schedules, minutes):
    def ticks(schedule):
        router = Router()
        router.job(f"J{minutes}", schedule=schedule)(lambda ctx: ctx.scheduled_at.timestamp())
        return Sandbox(router, start=START)

    deployed = schedules[f"J{minutes}Schedule"]["Properties"]
    cron, span = Cron(deployed["ScheduleExpression"]), 3 * 60 * minutes
    assert deployed["ScheduleExpressionTimezone"] == "UTC"
    with ticks(Schedule(every=60 * minutes)) as box:
        expected = [result.output for result in box.advance(span)]
    with ticks(None) as box:
        moment = START.timestamp()
        while (moment := cron.next_after(moment, UTC)) <= START.timestamp() + span:
            body = deployed["Target"]["Input"]
            box.send(body.replace("<aws.scheduler.scheduled-time>", format_time(moment)))
        ran = [result.output for result in box.drain() if result.outcome == "finished"]
    assert ran == expected
    assert [time % (60 * minutes) for time in ran] == [0, 0, 0]


def test_only_ticks_that_need_sifting_are_in_a_format_that_an_older_consumer_retries(schedules):
    bodies = {
        n: json.loads(schedules[f"J{n}Schedule"]["Properties"]["Target"]["Input"]) for n in MINUTES
    }
    assert [n for n in MINUTES if bodies[n]["v"] == 1] == [1, 5, 60, 720, 1440, 7 * 1440]


def test_a_staged_schedule_and_its_alarm_follow_a_parameter_with_no_default(project):
    project.app(STAGED)
    template = project.template()
    resources, conditions = template["Resources"], template["Conditions"]
    name, *states = resources["BillSchedule"]["Properties"]["State"]["Fn::If"]
    tests = [{"Fn::Equals": [{"Ref": "Stage"}, stage]} for stage in ("live", "prod")]
    assert conditions[name] == {"Fn::Or": tests}
    assert states == ["ENABLED", "DISABLED"]
    assert conditions[resources["BillStoppedAlarm"]["Condition"]] == {"Fn::Or": tests}
    assert "Default" not in template["Parameters"]["Stage"]
    assert "State" not in resources["TidySchedule"]["Properties"]


def test_a_stage_that_the_users_own_parameter_forbids_is_an_error(project):
    project.app(STAGED)
    project.write("infra/a.yaml", "Parameters: {Stage: {Type: String, AllowedValues: [prod, dev]}}")
    assert "cannot be 'live'" in project.cli("synth", code=1).stderr


@pytest.mark.parametrize(("stage", "ran"), [("", {"tidy"}), ("prod", {"bill", "tidy"})])
def test_dev_runs_a_staged_schedule_only_in_its_stage(project, stage, ran):
    project.app(STAGED)
    project.cli("dev", "--until-idle", JOBLANE_STAGE=stage)
    assert set(project.notes()) == ran


def test_a_schedule_that_is_off_is_shown_as_off(project):
    project.app(STAGED)
    [bill] = [line for line in project.cli("status").stdout.splitlines() if "Bill" in line]
    assert bill.split()[-1] == "off"
    assert "off except in live and prod" in project.cli("jobs").stdout


@pytest.mark.parametrize("stages", [[], [""], [1]])
def test_stages_are_names(router, stages):
    with pytest.raises(DeclarationError, match="stages takes"):
        router.job("Job", schedule=Schedule(every=60, stages=stages))(lambda: 0)


def test_every_command_that_takes_a_stack_takes_a_config_env():
    from joblane.cli.commands import joblane

    commands = [joblane.get_command(None, name) for name in joblane.list_commands(None)]
    commands += joblane.get_command(None, "dead").commands.values()
    taking = [{flag for each in command.params for flag in each.opts} for command in commands]
    assert {("--stack" in flags) == ("--config-env" in flags) for flags in taking} == {True}


@pytest.mark.parametrize(
    ("name", "problem"), [("prd", "Did you mean 'prod'"), ("prod", "has no stack_name")]
)
def test_a_config_env_never_falls_back_to_another_stack(project, name, problem):
    project.app("router.job('Job')(lambda: 0)")
    saved = '[default.global.parameters]\nstack_name = "dev"\n[prod.deploy.parameters]\n'
    project.write("samconfig.toml", saved)
    assert problem in project.cli("enqueue", "Job", "--config-env", name, code=1).stderr
