import pytest

SAM, EXTENSIONS = "AWS::Serverless-2016-10-31", "AWS::LanguageExtensions"


@pytest.fixture
def app(project):
    project.app("")
    return project


@pytest.mark.parametrize(
    "text",
    [
        "Resources: {JobTable: {Type: 'AWS::DynamoDB::Table'}}",
        "Resources: {Mine: {Type: 'AWS::S3::Bucket'}}",
        "Outputs: {JoblaneTable: {Value: mine}}",
        "Conditions: {HasAlarmEmail: !Equals [1, 1]}",
    ],
)
def test_an_id_that_is_taken_is_an_error(app, text):
    app.write("infra/a.yaml", "Resources: {Mine: {Type: 'AWS::S3::Bucket'}}")
    app.write("infra/b.yaml", text)
    assert "already declares" in app.cli("synth", code=1).stderr


@pytest.mark.parametrize(
    ("given", "order"),
    [
        (EXTENSIONS, [EXTENSIONS, SAM]),
        ([SAM, EXTENSIONS], [EXTENSIONS, SAM]),
        (["Before", SAM, "After"], ["Before", SAM, "After"]),
        ("After", [SAM, "After"]),
    ],
)
def test_transforms_keep_a_valid_order(app, given, order):
    app.write("infra/a.yaml", f"Transform: {given}")
    assert app.template()["Transform"] == order


@pytest.mark.parametrize(
    "where", ["Globals: {Function: %s}", "Resources: {DefaultFunction: {Properties: %s}}"]
)
def test_an_alias_moves_the_mapping(app, where):
    app.write("infra/a.yaml", where % "{AutoPublishAlias: live}")
    mapping = app.template()["Resources"]["DefaultMapping"]["Properties"]
    assert mapping["FunctionName"] == {"Ref": "DefaultFunction.Alias"}


def test_valid_attributes_and_loops_pass_through(app):
    own = {
        "Seed": {"Type": "Custom::Seed", "Version": "1.0", "Description": "Fills the database"},
        "Fn::ForEach::Topics": ["N", ["A", "B"], {"Topic${N}": {"Type": "AWS::SNS::Topic"}}],
    }
    app.write("infra/a.yaml", str({"Resources": own}))
    assert own.items() <= app.template()["Resources"].items()


def test_a_file_may_change_what_a_later_one_declares(app):
    app.write("infra/a.yaml", "Resources: {Mine: {DependsOn: JobTable, Properties: {Name: new}}}")
    app.write("infra/b.yaml", "Resources: {Mine: {Type: X, DependsOn: A, Properties: {Name: old}}}")
    assert app.template()["Resources"]["Mine"] == {
        "Type": "X",
        "DependsOn": ["A", "JobTable"],
        "Properties": {"Name": "new"},
    }


def test_one_policy_that_is_not_in_a_list_is_added_and_replaces_none(app):
    app.write("infra/a.yaml", "Resources: {DefaultFunction: {Properties: {Policies: {X: {}}}}}")
    ours, theirs = app.template()["Resources"]["DefaultFunction"]["Properties"]["Policies"]
    assert list(ours) == ["Version", "Statement"]
    assert theirs == {"X": {}}


def test_a_global_runtime_for_another_language_is_not_the_jobs(app):
    app.write("pyproject.toml", '[tool.joblane]\napp = "app:router"\nruntime = "python3.12"')
    app.write("infra/a.yaml", "Globals: {Function: {Runtime: nodejs22.x}}")
    assert app.template()["Resources"]["DefaultFunction"]["Properties"]["Runtime"] == "python3.12"


def test_a_resource_named_stage_keeps_its_id_until_a_schedule_needs_the_parameter(app):
    app.write("infra/a.yaml", "Resources: {Stage: {Type: 'AWS::ApiGatewayV2::Stage'}}")
    assert "Stage" not in app.template()["Parameters"]
    app.app("router.job('A', schedule=Schedule(every=60, stages=['prod']))(lambda: 0)")
    assert "both named 'Stage'" in app.cli("synth", code=1).stderr


def test_a_parameter_of_the_users_gains_no_default(app):
    app.write("infra/a.yaml", "Parameters: {AlarmEmail: {Type: String}}")
    assert app.template()["Parameters"]["AlarmEmail"] == {"Type": "String"}


def test_a_timeout_that_lambda_would_refuse_is_an_error(app):
    app.write("infra/a.yaml", "Resources: {DefaultFunction: {Properties: {Timeout: 900}}}")
    assert "Set Queue(timeout=)" in app.cli("synth", code=1).stderr


def test_alarms_follow_a_functions_own_namespace_and_log_group(app):
    app.app("router.job('Job')(lambda: 0)")
    app.write(
        "infra/a.yaml",
        """
        Resources:
          All: {Type: "AWS::Logs::LogGroup"}
          DefaultFunction:
            Properties:
              Environment: {Variables: {POWERTOOLS_METRICS_NAMESPACE: Shop}}
              LoggingConfig: {LogGroup: !Ref All}
        """,
    )
    template = app.template()
    resources = template["Resources"]
    assert resources["JobFailingAlarm"]["Properties"]["Namespace"] == "Shop"
    assert template["Outputs"]["PowertoolsMetricsNamespace"]["Value"] == "Shop"
    assert resources["DefaultLoadFailures"]["Properties"]["LogGroupName"] == {"Ref": "All"}
