"""A project built and deployed to ministack, with every call that it makes recorded."""

import contextlib
import fnmatch
import http.client
import json
import re
import secrets
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.accounts import Account
from support.emulators import TOOLS, environment, ministack, sam
from support.events import json_lines

SERVICES = {"AmazonSQS": "sqs", "DynamoDB_20120810": "dynamodb"}


@contextlib.contextmanager
def recording(endpoint, calls):
    """Yield a proxy's address. It adds (caller, action, resource) to `calls`."""

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            caller = re.search(r"app/(\w+)", self.headers["User-Agent"])[1]
            calls.update(
                (caller, *need) for need in needs(self.path, self.headers, json.loads(body))
            )
            with contextlib.closing(
                http.client.HTTPConnection(endpoint[len("http://") :])
            ) as onward:
                onward.request("POST", self.path, body, dict(self.headers))
                answer = onward.getresponse()
                content = answer.read()
            self.send_response_only(answer.status)
            for header in answer.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.handle_error = lambda *_: None  # Functions are killed in mid-call on purpose.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def needs(path, headers, body):
    """Return the IAM actions that a request needs, each with the end of its resource's ARN."""
    if path.startswith("/schedules/"):
        name = path.removeprefix("/schedules/")
        return [
            ("scheduler:CreateSchedule", f":schedule/{body['GroupName']}/{name}"),
            ("iam:PassRole", body["Target"]["RoleArn"]),
        ]
    prefix, operation = headers["X-Amz-Target"].split(".")
    action = f"{SERVICES[prefix]}:{operation.removesuffix('Batch')}"
    if "QueueUrl" in body:
        return [(action, ":" + body["QueueUrl"].rpartition("/")[2])]
    values = body.get("Item") or body.get("Key") or {"pk": body["ExpressionAttributeValues"][":pk"]}
    return [(action, f":table/{body['TableName']} {values['pk']['S'].partition('#')[0]}#")]


class Stack:
    """`proxy`, if there is one, records the calls of the functions and of `produce`."""

    def __init__(self, project, name, account, bucket, proxy, calls):
        self.project, self.name, self.account, self.calls = project, name, account, calls
        self.client, self._bucket = account.client, bucket
        services = ("SQS", "DYNAMODB", "SCHEDULER") if proxy else ()
        self._proxied = {f"AWS_ENDPOINT_URL_{service}": proxy for service in services}
        own = {k: v for k, v in project.env.items() if k.startswith(("PYTHON", "JOBLANE_APP"))}
        project.env = account.env | own | {"JOBLANE_STACK": name}
        self.as_producer = self._proxied | {"AWS_SDK_UA_APP_ID": "ProducerPolicy"}

    def deploy(self):
        (self.project.root / "infra/watched.yaml").unlink(missing_ok=True)
        self.functions = [n for n in self.project.template()["Resources"] if n.endswith("Function")]
        watched = {
            name: {
                "Properties": {
                    "Environment": {"Variables": self._proxied | {"AWS_SDK_UA_APP_ID": name}}
                }
            }
            for name in self.functions
        }
        self.project.write("infra/watched.yaml", json.dumps({"Resources": watched}))
        self.project.cli("synth")
        sam("build", "--parallel", cwd=self.project.root)
        self.deploy_as(self.name)
        [stack] = self.client("cloudformation").describe_stacks(StackName=self.name)["Stacks"]
        self.outputs = {each["OutputKey"]: each["OutputValue"] for each in stack["Outputs"]}

    def deploy_as(self, name):
        options = "--no-confirm-changeset", "--no-resolve-s3", "--capabilities", "CAPABILITY_IAM"
        where = "--stack-name", name, "--s3-bucket", self._bucket
        sam("deploy", *where, *options, cwd=self.project.root, env=self.account.env)

    def produce(self, script):
        """Run Python as an outside producer, and return what it printed."""
        return self.project.python("-c", script, **self.as_producer).stdout

    def logs(self, **fields):
        """Return the functions' JSON log lines that have these fields, oldest first."""
        logs, events = self.client("logs"), []
        for kind, group in self.account.resources(self.name):
            if kind == "Logs::LogGroup":
                for page in logs.get_paginator("filter_log_events").paginate(logGroupName=group):
                    events += page["events"]
        lines = json_lines("\n".join(each["message"] for each in events))
        return [line for line in lines if fields.items() <= line.items()]

    def ids(self, outcome):
        """Return the ids that the metrics records list under an outcome, repeats and all."""
        return [id for line in self.logs() for id in line.get("job_ids", {}).get(outcome, [])]

    def dead(self, queue="Default"):
        answer = self.client("sqs").receive_message(
            QueueUrl=self.outputs[f"JoblaneDead{queue}"],
            MaxNumberOfMessages=10,
            VisibilityTimeout=0,
            MessageAttributeNames=["All"],
        )
        reasons = [
            {name: each["StringValue"] for name, each in message["MessageAttributes"].items()}
            for message in answer.get("Messages", [])
        ]
        return {reason["joblane.id"]: reason for reason in reasons}

    def denied(self):
        """Return the recorded calls that the deployed policies would not allow."""
        statements = {caller: self._statements(caller) for caller, _, _ in set(self.calls)}
        return [
            (caller, action, resource)
            for caller, action, resource in set(self.calls)
            if not any(allows(each, action, resource) for each in statements[caller])
        ]

    def _statements(self, caller):
        iam = self.client("iam")
        if caller.endswith("Policy"):
            version = iam.get_policy_version(PolicyArn=self.outputs[caller], VersionId="v1")
            return version["PolicyVersion"]["Document"]["Statement"]
        function = self.client("lambda").get_function_configuration(
            FunctionName=self.outputs[caller]
        )
        role = function["Role"].rpartition("/")[2]
        return [
            statement
            for name in iam.list_role_policies(RoleName=role)["PolicyNames"]
            for statement in iam.get_role_policy(RoleName=role, PolicyName=name)["PolicyDocument"][
                "Statement"
            ]
        ]


def allows(statement, action, resource):
    resource, _, key = resource.partition(" ")
    condition = statement.get("Condition", {}).get("ForAllValues:StringLike")
    if condition and f"{key}*" not in condition["dynamodb:LeadingKeys"]:
        return False
    arns = (
        statement["Resource"]
        if isinstance(statement["Resource"], list)
        else [statement["Resource"]]
    )
    tails = [arn if resource.startswith("arn:") else ":" + arn.split(":", 5)[5] for arn in arns]
    return action in statement["Action"] and any(fnmatch.fnmatchcase(resource, t) for t in tails)


@contextlib.contextmanager
def deployed(project, name, profile=None):
    """Yield a stack on ministack, or in the account of a `profile`, and remove it afterwards."""
    calls = set()
    with contextlib.ExitStack() as resources:
        if profile:
            account, proxy, name = Account(profile=profile), None, f"{name}-{secrets.token_hex(3)}"
        else:
            account = Account(resources.enter_context(ministack()))
            proxy = resources.enter_context(recording(account.endpoint, calls))
        with account.bucket() as bucket:
            stack = Stack(project, name, account, bucket, proxy, calls)
            try:
                stack.deploy()
                yield stack
            finally:
                account.remove(name)
        assert profile or account.leftovers() == []


TRANSLATE = """
import json, sys
from samtranslator.translator.transform import transform
from samtranslator.yaml_helper import yaml_parse

class Policies:
    def load(self):
        return {}

template = yaml_parse(open("template.yaml").read())
for resource in template["Resources"].values():
    if "CodeUri" in resource.get("Properties", {}):
        resource["Properties"]["CodeUri"] = "s3://bucket/key"
json.dump(transform(template, {}, Policies()), open("translated.json", "w"))
"""


def lint(root):
    """Lint the template as SAM translates it, since `sam validate` misses much."""
    for command in (
        [TOOLS / "lint/bin/python", "-c", TRANSLATE],
        [TOOLS / "lint/bin/cfn-lint", "translated.json"],
    ):
        done = subprocess.run(command, cwd=root, env=environment(), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
