"""`joblane check` on a template, which calls nothing."""

from __future__ import annotations

import importlib
import json
from pathlib import Path

from joblane.declarations.errors import DeclarationError
from joblane.infra import bundle, documents
from joblane.infra.project import Project
from joblane.infra.synth import is_intact
from joblane.job import Job
from joblane.operations.check import check, functions
from joblane.operations.deployment import Consumer, Deployment
from joblane.operations.finding import Finding, Report


def check_template(project: Project, path: Path) -> list[Finding]:
    registry, document = project.router.registry, documents.read(path)
    try:
        deployment = Deployment(document)
        findings = check(registry, deployment)
        for queue, consumer in functions(registry, deployment):
            report = Report(f"queue {queue.name}")
            _check_handler(project, consumer, report)
            # The role that synth writes is the one that its jobs need.
            written = is_intact(path) and bundle.is_bundled(deployment.resources[consumer.name])
            if not written or "Role" in consumer.function:
                report.add(
                    "A template cannot show what its function is allowed to do.",
                    "Run joblane check on the live resources, which asks IAM.",
                    "unchecked",
                )
            findings += report
    except (AttributeError, TypeError, KeyError, json.JSONDecodeError) as error:
        raise DeclarationError(f"The template has a value of the wrong shape: {error}.") from None
    return findings


def _check_handler(project: Project, consumer: Consumer, report: Report) -> None:
    handler = consumer.function.get("Handler")
    if isinstance(handler, str) and _reaches_router(project, handler.replace("/", ".")):
        return
    fix = f"Set Handler to {project.handler}."
    if not isinstance(handler, str) or consumer.function.get("Layers"):
        report.add("Its handler is in an image, a layer or a parameter.", fix, "unchecked")
    else:
        report.add(f"Its function's handler is {handler}, which is not the router's.", fix)


def _reaches_router(project: Project, handler: str) -> bool:
    """Whether a handler is the router's, or a function in a module that has the router at hand."""
    name, _, attribute = handler.rpartition(".")
    app, router = project.module, project.router
    try:
        # The function's code may be a folder inside the app's package.
        module = app if app.__name__.endswith(f".{name}") else importlib.import_module(name)
    except (ImportError, ValueError):
        return False
    found, own = getattr(module, attribute, None), router.handler
    if type(found) is type(own):
        return bool(found == own)
    at_hand = any(
        each is router or each is app or (type(each) is type(own) and each == own)
        for each in vars(module).values()
    )
    return at_hand and callable(found) and not isinstance(found, Job)
