"""The files that `joblane synth` writes, and whether it may write them."""

from __future__ import annotations

import hashlib
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

from joblane.core.metrics import NAMESPACE, are_disabled
from joblane.deploy import bundle, documents, encryption, functions, limits, queues, soundness
from joblane.deploy.dashboard import Metrics
from joblane.deploy.draft import variables_of
from joblane.deploy.names import given, of, ref
from joblane.deploy.overlays import SECTIONS, Overlays
from joblane.deploy.project import Project
from joblane.deploy.template import Settings, Template
from joblane.errors import DeclarationError

DEFAULT_RUNTIME = "python3.13"
_HEADER = "# Written by `joblane synth`. Change the router or infra/*.yaml, not this file.\n"


class Generated(NamedTuple):
    path: Path
    text: str

    @property
    def on_disk(self) -> str | None:
        return self.path.read_text("utf-8-sig", "replace") if self.path.exists() else None

    @property
    def hand_edited(self) -> bool:
        return self.path.exists() and not is_intact(self.path)

    def write(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(self.text, "utf-8", newline="\n")


class Synthesis(NamedTuple):
    files: list[Generated]
    #: What a deploy needs, and no template can see to.
    notes: list[str]


def synthesise(project: Project) -> Synthesis:
    overlays = Overlays(project.root / "infra")
    registry = project.router.registry
    try:
        template = Template(registry, _settings(project, overlays), overlays.own)
        draft = template.draft
        generated = [*draft.resources]
        overlays.apply(draft)
        _complete(project, template, generated)
        document = {name: draft.document[name] for name in SECTIONS if draft.document.get(name)}
        text = _signed(documents.write(document))
        soundness.check(draft, generated, template.served)
        limits.check(draft, generated, text)
        built = [name for name, _ in draft.each("Serverless::Function")]
        built = [name for name in built if bundle.is_bundled(draft.resources[name])]
        makefile = bundle.makefile({name: draft.function(name) for name in built}, project.source)
    except (AttributeError, TypeError) as error:
        raise DeclarationError(f"infra/*.yaml has a value of the wrong shape: {error}.") from error
    files = [
        Generated(project.root / "template.yaml", text),
        Generated(project.root / bundle.FOLDER / "Makefile", _signed(makefile)),
    ]
    return Synthesis(files, [*dict.fromkeys(draft.notes)])


def is_generated(path: Path) -> bool:
    return path.read_text("utf-8-sig", "replace").startswith(_HEADER)


def is_intact(path: Path) -> bool:
    """Whether a file is as synth wrote it."""
    text = path.read_text("utf-8-sig", "replace")
    return text == _signed(text.split("\n", 2)[-1])


def remember_command(project: Project) -> None:
    """Let `sam build` find this `joblane`, even from a shell whose PATH lacks it."""
    project.state_file(bundle.COMMANDS).write_text(sysconfig.get_path("scripts"))


def _settings(project: Project, overlays: Overlays) -> Settings:
    shared = overlays.function_globals
    defaults = {"Runtime": DEFAULT_RUNTIME, "Architectures": ["x86_64"], "MemorySize": 512}
    on_lambda = not all(queue.worker_only for queue in project.router.registry.queues.values())
    function: dict[str, Any] = {"CodeUri": project.source, "Handler": on_lambda and project.handler}
    function |= {key: each for key, each in defaults.items() if key not in shared}
    # A global runtime may be meant for the user's other functions, in another language.
    if "runtime" in project.settings and not bundle.is_supported(shared.get("Runtime")):
        function["Runtime"] = project.settings["runtime"]
    key = project.settings.get("kms_key")
    metrics = {}
    for name, queue in project.router.registry.queues.items():
        own = variables_of(overlays.own.properties(of(queue, "Function")))
        metrics[name] = _metrics(project, overlays.variables | own)
    return Settings(function, metrics, key and given(key))


def _complete(project: Project, template: Template, generated: list[str]) -> None:
    """Make the generated resources agree with the user's, now that both are in the template."""
    draft = template.draft
    template.wiring.connect()
    queues.merge_policies(draft, template.queue_ids)
    for key in (project.settings.get("kms_key"), *(queue.kms_key for queue in template.queues)):
        encryption.check_key(draft, key)
    encryption.grant_keys(draft, generated, template.queues)
    functions.share_boundary(draft, generated)
    for queue in template.served:
        functions.follow_settings(draft, queue)
        functions.fit_variables(draft, queue, template.queues)
        service = variables_of(draft.function(of(queue, "Function")))["POWERTOOLS_SERVICE_NAME"]
        if isinstance(service, str):
            draft.notes.append(
                f"Job alarms go by the service name {service!r}, so two stacks with that name in "
                "one region share them. Put the stack's name in POWERTOOLS_SERVICE_NAME."
            )
    functions.add_producers(draft, template.variables, template.queues)


def _metrics(project: Project, variables: dict[str, Any]) -> Metrics | None:
    if are_disabled(variables) or not project.router.system.telemetry.metrics:
        return None
    namespace = variables.get("POWERTOOLS_METRICS_NAMESPACE", NAMESPACE)
    return Metrics(namespace, variables.get("POWERTOOLS_SERVICE_NAME", ref("AWS::StackName")))


def _signed(body: str) -> str:
    return f"{_HEADER}# Checksum: {hashlib.sha256(body.encode()).hexdigest()[:16]}\n{body}"
