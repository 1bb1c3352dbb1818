"""The files that `joblane synth` writes, and whether it may write them."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

from joblane.declarations.errors import DeclarationError
from joblane.execution.observing.telemetry import NAMESPACE
from joblane.infra import bundle, documents
from joblane.infra.monitoring import Metrics
from joblane.infra.names import ref
from joblane.infra.overlays import Overlays
from joblane.infra.project import Project
from joblane.infra.template import BUNDLE, Template

DEFAULT_RUNTIME = "python3.13"
_HEADER = "# Written by `joblane synth`. Change the router or infra/*.yaml, not this file.\n"
_MAX_RESOURCES = 500


class Generated(NamedTuple):
    path: Path
    text: str

    @property
    def on_disk(self) -> str | None:
        return self.path.read_text("utf-8-sig", "replace") if self.path.exists() else None

    @property
    def hand_edited(self) -> bool:
        text = self.on_disk
        return text is not None and text != _signed(text.split("\n", 2)[-1])

    def write(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(self.text, "utf-8", newline="\n")


def synthesise(project: Project) -> list[Generated]:
    overlays = Overlays(project.root / "infra")
    defaults: dict[str, Any] = {
        "Runtime": project.settings.get("runtime", DEFAULT_RUNTIME),
        "Architectures": ["x86_64"],
        "MemorySize": 512,
    }
    on_lambda = not all(queue.worker_only for queue in project.router.registry.queues.values())
    function = {"CodeUri": project.source, "Handler": on_lambda and project.handler}
    function |= {
        key: each for key, each in defaults.items() if key not in overlays.function_globals
    }
    generated = Template(project.router.registry, function, _metrics(project, overlays.variables))
    template = overlays.apply(generated.document())
    generated.wiring.connect(template["Resources"])
    runtime, architecture = _platform(template, defaults | overlays.function_globals)
    # SAM adds a role for each function.
    kinds = [resource["Type"] for resource in template["Resources"].values()]
    if len(kinds) + kinds.count("AWS::Serverless::Function") > _MAX_RESOURCES:
        raise DeclarationError(
            "The stack would pass CloudFormation's 500 resources; split the router."
        )
    package = project.module.__name__.partition(".")[0]
    makefile = bundle.makefile(runtime, architecture, project.source, package)
    return [
        Generated(project.root / "template.yaml", _signed(documents.write(template))),
        Generated(project.root / BUNDLE / "Makefile", _signed(makefile)),
    ]


def _metrics(project: Project, variables: dict[str, Any]) -> Metrics | None:
    disabled = str(variables.get("POWERTOOLS_METRICS_DISABLED")).lower() in ("1", "true")
    if disabled or not project.router.runtime.telemetry.metrics:
        return None
    namespace = variables.get("POWERTOOLS_METRICS_NAMESPACE", NAMESPACE)
    return Metrics(namespace, variables.get("POWERTOOLS_SERVICE_NAME", ref("AWS::StackName")))


def _platform(template: dict[str, Any], defaults: dict[str, Any]) -> tuple[str, str]:
    """Return the runtime and architecture to build for, which all functions must share."""
    platforms = set()
    for resource in template["Resources"].values():
        if resource.get("Metadata", {}).get("ContextPath") == BUNDLE:
            properties = defaults | resource["Properties"]
            listed = properties["Architectures"]
            platforms.add(
                (str(properties["Runtime"]), str(listed[0] if isinstance(listed, list) else listed))
            )
    if len(platforms) > 1:
        raise DeclarationError(
            "Functions share one build: set Runtime and Architectures in Globals."
        )
    return platforms.pop() if platforms else (defaults["Runtime"], "x86_64")


def _signed(body: str) -> str:
    return f"{_HEADER}# Checksum: {hashlib.sha256(body.encode()).hexdigest()[:16]}\n{body}"
