"""Queue URLs and the table's name, from variables or from a stack's outputs."""

from __future__ import annotations

from joblane.backends import variables
from joblane.backends.aws.clients import Clients, ServiceError
from joblane.errors import ConfigurationError


class NoStackError(ConfigurationError):
    """The stack that is named has not been deployed."""


def output_name(variable: str) -> str:
    """Return the stack output that stands for a variable: JOBLANE_TABLE is JoblaneTable."""
    return "".join(part.capitalize() for part in variable.split("_"))


class Settings:
    """A variable wins over JOBLANE_STACK. A stack that is passed in wins over variables."""

    def __init__(self, clients: Clients, stack: str | None) -> None:
        self._clients = clients
        self._use_variables = stack is None
        self.stack = stack or variables.variable("JOBLANE_STACK")
        self._described: dict[str, dict[str, str]] | None = None

    def get(self, variable: str) -> str | None:
        return self._from_variable(variable) or self.outputs.get(output_name(variable))

    def require(self, variable: str) -> str:
        if not self.get(variable):
            self._described = None  # A deploy may have been under way when they were read.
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
    def stage(self) -> str | None:
        return self._from_variable("JOBLANE_STAGE") or self.parameters.get("Stage") or None

    @property
    def outputs(self) -> dict[str, str]:
        return self._section("Output")

    @property
    def parameters(self) -> dict[str, str]:
        return self._section("Parameter")

    def _from_variable(self, name: str) -> str | None:
        return variables.variable(name) if self._use_variables else None

    def _section(self, name: str) -> dict[str, str]:
        described = self._described
        if described is None:
            self._described = described = self._describe() if self.stack else {}
        return described.get(name, {})

    def _describe(self) -> dict[str, dict[str, str]]:
        try:
            answer = self._clients.call("cloudformation", "describe_stacks", StackName=self.stack)
        except ServiceError as error:
            if error.code != "ValidationError":
                raise
            raise NoStackError(
                f"Stack {self.stack!r} does not exist. Check its name and region, or deploy it."
            ) from None
        stack = answer["Stacks"][0]
        return {
            name: {each[f"{name}Key"]: each[f"{name}Value"] for each in stack.get(f"{name}s", ())}
            for name in ("Output", "Parameter")
        }
