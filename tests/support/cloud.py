"""A router's queues and table in moto, with a way to watch and break calls."""

from types import SimpleNamespace

import boto3
import pytest
from moto import mock_aws


def provision(router, endpoint=None, prefix="", visibility=None):
    """Create what the template would, and return the variables that name it."""
    sqs = boto3.client("sqs", endpoint_url=endpoint)
    variables = {"JOBLANE_TABLE": f"{prefix}jobs"}
    for queue in router.registry.queues.values():
        attributes = {"FifoQueue": "true"} if queue.fifo else {}
        attributes["VisibilityTimeout"] = str(visibility or queue.visibility)
        for dead in (True, False):
            name = f"{prefix}{queue.name}{'-dead' * dead}{'.fifo' * queue.fifo}"
            url = sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
            arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]
            attributes["RedrivePolicy"] = (
                f'{{"deadLetterTargetArn": "{arn["QueueArn"]}", '
                f'"maxReceiveCount": {queue.max_receives}}}'
            )
            variables[queue.variable(dead)] = url
    boto3.client("dynamodb", endpoint_url=endpoint).create_table(
        TableName=variables["JOBLANE_TABLE"],
        BillingMode="PAY_PER_REQUEST",
        AttributeDefinitions=[{"AttributeName": n, "AttributeType": "S"} for n in ("pk", "sk")],
        KeySchema=[
            {"AttributeName": "pk", "KeyType": "HASH"},
            {"AttributeName": "sk", "KeyType": "RANGE"},
        ],
    )
    return variables


class Cloud:
    def __init__(self, router, variables):
        self.variables = variables
        self.calls = []
        self.answers = {}
        self.clients = router.system.backend.clients
        for service in ("sqs", "dynamodb", "scheduler"):
            for region in (None, "us-east-1"):
                for patient in (False, True):
                    self._watch(service, region, patient)

    def _watch(self, service, region, patient):
        if service == "sqs" or not patient:
            events = self.clients.client(service, region, patient).meta.events
            events.register("provide-client-params", self._note)
            events.register("before-call", self._answer)

    def _note(self, params, model, context, **_):
        self.calls.append((model.name, params))
        context["given"] = params

    def _answer(self, model, context, **_):
        answer = self.answers.get(model.name, lambda _: None)(context["given"])
        return answer and (SimpleNamespace(status_code=400 if "Error" in answer else 200), answer)

    def fail(self, operation, code):
        self.answers[operation] = lambda _: {"Error": {"Code": code, "Message": "injected"}}

    def made(self, operation):
        return [params for name, params in self.calls if name == operation]

    def read(self, variable):
        """Receive and delete everything in a queue."""
        sqs, url, found = boto3.client("sqs"), self.variables[variable], []
        while messages := sqs.receive_message(
            QueueUrl=url,
            MaxNumberOfMessages=10,
            MessageAttributeNames=["All"],
            AttributeNames=["All"],
        ).get("Messages"):
            found += messages
            for message in messages:
                sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        return found


@pytest.fixture
def cloud(router, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")  # moto answers in this process
    with mock_aws():
        variables = provision(router)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield Cloud(router, variables)
