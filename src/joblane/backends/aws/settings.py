"""Queue URLs and the table's name, from variables or from a stack's outputs."""

from __future__ import annotations

import os

from joblane.backends.aws.clients import Clients, ServiceError
from joblane.declarations.errors import ConfigurationError


def output_name(variable: str) -> str:
    """Return the stack output that stands for a variable: JOBLANE_TABLE is JoblaneTable."""
    return "".join(part.capitalize() for part in variable.split("_"))


class Settings:
    """A variable wins over JOBLANE_STACK. A stack that is passed in wins over variables."""

    def __init__(self, clients: Clients, stack: str | None) -> None:
        self._clients = clients
        self._use_variables = stack is None
        self.stack = stack or os.environ.get("JOBLANE_STACK")
        self._outputs: dict[str, str] | None = None

    def get(self, variable: str) -> str | None:
        if self._use_variables and (value := os.environ.get(variable)):
            return value
        return self.outputs.get(output_name(variable))

    def require(self, variable: str) -> str:
        if value := self.get(variable):
            return value
        if self.stack:
            raise ConfigurationError(
                f"Stack {self.stack!r} has no output {output_name(variable)}. "
                f"Run joblane synth and deploy again, or set {variable}."
            )
        raise ConfigurationError(
            f"Set {variable} to the queue's URL, or JOBLANE_STACK or JOBLANE_LOCAL."
        )

    @property
    def outputs(self) -> dict[str, str]:
        if self._outputs is None:
            self._outputs = self._read_outputs() if self.stack else {}
        return self._outputs

    def _read_outputs(self) -> dict[str, str]:
        try:
            answer = self._clients.call("cloudformation", "describe_stacks", StackName=self.stack)
        except ServiceError as error:
            if error.code != "ValidationError":
                raise
            raise ConfigurationError(
                f"Stack {self.stack!r} does not exist. Check its name and region, or deploy it."
            ) from None
        outputs = answer["Stacks"][0].get("Outputs", [])
        return {output["OutputKey"]: output["OutputValue"] for output in outputs}
