"""What CloudFormation would refuse in a merged template, apart from its size."""

from __future__ import annotations

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from joblane.deploy import names
from joblane.deploy.draft import Draft, listed, references
from joblane.errors import DeclarationError
from joblane.model.queue import Queue

# SAM makes these into resources of their own, for which the function does not wait.
_SEPARATE = ("Events", "DeploymentPreference", "EventInvokeConfig")


def check(draft: Draft, generated: Sequence[str], served: Sequence[Queue]) -> None:
    for name in sorted(draft.resources.keys() & draft.document["Parameters"].keys()):
        raise DeclarationError(
            f"A resource and a parameter are both named {name!r}, and Joblane needs one of them. "
            "Rename yours."
        )
    for queue in served:
        timeout = draft.function(names.of(queue, "Function"))["Timeout"]
        visibility = draft.properties(names.of(queue)).get("VisibilityTimeout")
        if isinstance(timeout, int) and isinstance(visibility, int) and timeout > visibility:
            raise DeclarationError(
                f"Queue {queue.name!r}: Lambda refuses a timeout of {timeout} s on a visibility of "
                f"{visibility} s. Set Queue(timeout=), which sets both."
            )
    try:
        TopologicalSorter({name: _awaited(draft, name) for name in draft.resources}).prepare()
    except CycleError as error:
        if set(circle := error.args[1]) & set(generated):
            raise DeclarationError(
                f"These would wait for each other: {', '.join(reversed(circle))}. In infra/*.yaml, "
                "replace one reference with a fixed name or a pattern."
            ) from None


def _awaited(draft: Draft, name: str) -> list[str]:
    kind = draft.kind(name)
    if not kind or (kind.startswith("Serverless::") and kind != "Serverless::Function"):
        return []
    used = [value for key, value in draft.function(name).items() if key not in _SEPARATE]
    awaited = (*references(used), *listed(draft.resources[name].get("DependsOn")))
    return [each for each in awaited if each in draft.resources]
