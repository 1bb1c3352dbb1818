"""`joblane check` on a template, which calls nothing."""

from __future__ import annotations

import importlib
import json
from pathlib import Path
from types import ModuleType

from joblane.admin.check import check, functions
from joblane.admin.deployment import Consumer, Deployment
from joblane.admin.finding import Finding, Report
from joblane.deploy import bundle, documents
from joblane.deploy.project import Project
from joblane.deploy.synth import is_intact
from joblane.errors import DeclarationError
from joblane.job import Job


def check_template(project: Project, path: Path) -> list[Finding]:
    registry, document = project.router.registry, documents.read(path)
    try:
        deployment = Deployment(document)
        findings = check(registry, deployment)
        for queue, consumer in functions(registry, deployment):
            report = Report(f"queue {queue.name}")
            # The role that synth writes is the one that its jobs need.
            written = is_intact(path) and bundle.is_bundled(deployment.resources[consumer.name])
            if not (written and consumer.function["Handler"] == project.handler):
                _check_handler(project, consumer, report)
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
    handler, own = consumer.function.get("Handler"), project.router.handler
    module, found = _find(project, handler) if isinstance(handler, str) else (None, None)
    if type(found) is type(own) and found == own:
        return
    members = [*vars(module).values()] if module else []
    at_hand = any(
        each is project.router
        or each is project.module
        or (type(each) is type(own) and each == own)
        for each in members
    )
    fix = f"Set Handler to {project.handler}."
    if at_hand and callable(found) and not isinstance(found, Job | type | type(own)):
        problem = f"Its handler {handler} is your own, and must return what the router's does."
        report.add(problem, "Run joblane check on the live resources, which tries it.", "unchecked")
    elif not isinstance(handler, str) or consumer.function.get("Layers"):
        report.add("Its handler is in an image, a layer or a parameter.", fix, "unchecked")
    else:
        report.add(f"Its function's handler is {handler}, which is not the router's.", fix)


def _find(project: Project, handler: str) -> tuple[ModuleType | None, object]:
    name, _, attribute = handler.replace("/", ".").rpartition(".")
    app = project.module
    try:
        # The function's code may be a folder inside the app's package.
        module = app if app.__name__.endswith(f".{name}") else importlib.import_module(name)
    except (ImportError, ValueError):
        return None, None
    return module, getattr(module, attribute, None)
