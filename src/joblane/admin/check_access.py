"""Asking IAM what a live function may do, and asking the function to try."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from joblane.admin.deployment import Consumer, Deployment
from joblane.admin.finding import Report
from joblane.backends.aws import AwsBackend
from joblane.deploy import policies
from joblane.errors import JoblaneError
from joblane.model.queue import Queue

_OVER_HTTPS = {
    "ContextKeyName": "aws:SecureTransport",
    "ContextKeyValues": ["true"],
    "ContextKeyType": "boolean",
}


def simulate(
    backend: AwsBackend, deployment: Deployment, queue: Queue, consumer: Consumer, report: Report
) -> None:
    role = consumer.function["Role"]
    for actions, resource, what, harm in _needs(deployment, queue, consumer):
        if resource not in deployment.resources:
            continue
        try:
            results = backend.clients.call(
                "iam",
                "simulate_principal_policy",
                PolicySourceArn=role,
                ActionNames=actions,
                ResourceArns=[resource],
                ContextEntries=[_OVER_HTTPS],
            )["EvaluationResults"]
        except JoblaneError as error:
            problem = f"IAM could not be asked what the function may do. {error}"
            report.add(problem, "Allow iam:SimulatePrincipalPolicy on its role.", "unchecked")
            return
        refused = [each for each in results if each["EvalDecision"] != "allowed"]
        listing = ", ".join(each["EvalActionName"] for each in refused)
        # The simulation sees neither the queue's own policy nor the values of a real request.
        granted = role in deployment.properties(resource).get("Policy", "")
        if refused and (granted or all(each.get("MissingContextValues") for each in refused)):
            problem = (
                f"Whether the function may {listing} on {what} rests on a condition or on the "
            )
            report.add(f"{problem}queue's own policy.", "See that they allow it.", "unchecked")
        elif refused:
            problem = f"The function may not {listing} on {what}, so {harm}."
            report.add(problem, "Allow that in its role.")


def _needs(
    deployment: Deployment, queue: Queue, consumer: Consumer
) -> Iterator[tuple[list[str], str | None, str, str]]:
    def named(variable: str) -> str | None:
        return deployment.target(deployment.variable(consumer, variable))

    own, sending = consumer.mapping["EventSourceArn"], ["sqs:SendMessage"]
    yield [*policies.CONSUME, *sending], own, "the queue", "backoff, snoozes or polling fail"
    dead = named(queue.variable(dead=True))
    yield sending, dead, "the dead-letter queue", "dead letters lose their reasons"
    yield policies.STORE, named("JOBLANE_TABLE"), "the table", "retries stall"
    for variable in consumer.variables:
        if variable.startswith("JOBLANE_QUEUE_") and named(variable) != own:
            yield sending, named(variable), variable, "jobs cannot enqueue there"


def self_test(
    backend: AwsBackend, function: str, queue: str | None, report: Report
) -> dict[str, Any] | None:
    """Invoke a function's self-test. Return the jobs that it has, if it could say."""
    event = json.dumps({"joblane": "self-test", "queue": queue})
    try:
        answer = backend.clients.call("lambda", "invoke", FunctionName=function, Payload=event)
    except JoblaneError as error:
        problem = f"Its function's self-test could not be started. {error}"
        report.add(problem, "Allow lambda:InvokeFunction on it.", "unchecked")
        return None
    match json.loads(answer["Payload"].read() or "null"):
        case {"joblane": "self-test", "problems": problems, "jobs": dict(jobs)}:
            for problem in problems:
                fix = "Mend its code, role, variables or network, and deploy."
                report.add(f"Its function's self-test failed: {problem}", fix)
            return jobs
        case {"errorMessage": str(text)} if text.startswith("The event is not an SQS batch"):
            problem = "Its function loads, but has no self-test, and counts this try as an error."
            report.add(problem, "Run joblane check again after the next deploy.", "unchecked")
        case {"errorMessage": text} as failure:
            kind = failure.get("errorType", "Error")
            problem = f"Its function cannot run: {kind}: {str(text)[:300]}"
            fix = "Mend that and deploy. A handler of your own must pass on every event."
            report.add(problem, fix)
        case _:
            problem = "Its function answers, but not as Joblane, so it may delete jobs unrun."
            report.add(problem, "Set Handler to the router's, or return what the router returns.")
    return None
