"""A job's output: checked against its annotation, and turned into a result and back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from joblane.errors import InvalidOutputError
from joblane.model.codec import Codec
from joblane.model.fidelity import only_json
from joblane.model.parts import restore_unset, unset_in


class Output:
    """Its methods raise `InvalidOutputError`."""

    def __init__(self, job: str, annotation: Any) -> None:
        self._job = job
        self._annotation = annotation
        self.is_typed = annotation not in (Any, type(None))
        self._codec = Codec({"output": annotation}, ["output"]) if self.is_typed else None

    def check(self, output: Any) -> Any:
        """Return the output as its annotation validates it."""
        try:
            if self._codec:
                return self._codec.check({"output": output})["output"]
            if output is not None and self._annotation is not Any:
                raise ValueError("output: it is annotated None")
        except ValueError as error:
            raise InvalidOutputError(f"Job {self._job!r} returned a bad {error}.") from None
        return output

    def dump(self, output: Any) -> dict[str, Any]:
        """Return a checked output as a result, from which `load` gives the same value."""
        try:
            if not self._codec:
                return {"output": only_json(output)}
            result = self._codec.dump({"output": output}, validated=True)
            if not self._codec.is_plain and (unset := unset_in(output)):
                result["unset"] = unset
        except Exception as error:
            way_out = "" if self._codec else "; give the job a return annotation"
            raise self.refusal(error, way_out) from None
        return result

    def show(self, output: Any) -> Any:
        """Return JSON values for a reader who expects no more than that."""
        try:
            if self._codec:
                return self._codec.serialise({"output": output})["output"]
            return to_jsonable_python(output, bytes_mode="base64")
        except Exception as error:
            raise self.refusal(error) from None

    def load(self, result: Mapping[str, Any]) -> Any:
        if not self._codec:
            return result.get("output")
        output = self._codec.load({"output": result.get("output")})["output"]
        if unset := result.get("unset"):
            restore_unset(output, unset)
        return output

    def json_schema(self) -> dict[str, Any]:
        whole = Codec({"output": self._annotation}, ["output"]).json_schema()
        schema: dict[str, Any] = whole["properties"]["output"]
        schema.pop("title", None)
        return schema | ({"$defs": whole["$defs"]} if "$defs" in whole else {})

    def refusal(self, error: Exception, way_out: str = "") -> InvalidOutputError:
        # Only our own errors are known to quote no value.
        ours = type(error) is ValueError or type(error).__module__.startswith("joblane.")
        why = str(error).rstrip(".") if ours else f"it is not JSON ({type(error).__name__})"
        return InvalidOutputError(f"Job {self._job!r} returned a bad output: {why}{way_out}.")
