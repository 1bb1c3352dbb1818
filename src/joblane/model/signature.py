"""How a job's parameters map to a message."""

from __future__ import annotations

import contextlib
import inspect
import typing
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, get_args

from pydantic_core import to_jsonable_python

from joblane.context import Context
from joblane.errors import InvalidDataError, suggest
from joblane.model.codec import Codec
from joblane.model.fidelity import only_json
from joblane.model.message import Fields
from joblane.model.output import Output
from joblane.model.parts import fields_of
from joblane.model.places import Places

_CONTEXT = (Context, Context | None)


class Signature:
    """A job's resolved annotations. It is built on the job's first use, to keep imports short."""

    def __init__(
        self, job: str, function: Callable[..., Any], is_method: bool, scope: Mapping[str, Any]
    ) -> None:
        self._job = job
        hints = typing.get_type_hints(
            function, localns={"Context": Context, **scope}, include_extras=True
        )
        parameters = list(inspect.signature(function).parameters.values())[is_method:]
        first = parameters[0].name if parameters else ""
        self.takes_context = hints.get(first, Context if first == "ctx" else None) in _CONTEXT
        self.types: dict[str, Any] = {}
        self.defaults: dict[str, Any] = {}
        self._takes_rest = False
        for parameter in parameters[self.takes_context :]:
            self._add(parameter, hints.get(parameter.name, Any))
        required = self.types.keys() - self.defaults.keys()
        self._places = Places(self.types, required)
        self._by_name = self._places.by_name and not self._takes_rest
        self._codec = Codec(self.types, required)
        self.takes_decimals = self._codec.has_decimals
        self.output = Output(job, hints.get("return", Any))

    @property
    def takes_text(self) -> bool:
        """Whether one string parameter takes the whole of `data`."""
        return any(get_args(self.types[name])[0] is str for name in self._places.whole)

    def read(self, content: Fields) -> dict[str, Any]:
        """Return the job's arguments from a message."""
        data = content.get("data")
        try:
            if type(data) is not dict and self._places.uses_data:
                self._places.check_shape(data)
            if self._by_name:
                arguments = self._codec.load(data if type(data) is dict else {})
            else:
                found, rest = self._places.gather(data, content.get("headers") or {})
                arguments = self._codec.load(found) | (rest if self._takes_rest else {})
        except ValueError as error:
            raise self._invalid(error) from None
        if unset := content.get("unset"):
            self._places.restore_unset(arguments, unset)
        return arguments

    def write(
        self,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        headers: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Return what carries a call. `headers` can stand in for its arguments."""
        if args:
            positional = dict(zip(self.types, args, strict=False))
            if len(positional) < len(args) or positional.keys() & kwargs.keys():
                raise self._invalid("too many arguments")
            kwargs = {**positional, **kwargs}
        if headers and not self._by_name:
            kwargs = {**self._places.from_headers(headers), **kwargs}
        try:
            rest: dict[str, Any] = {}
            if not kwargs.keys() <= self.types.keys():
                rest = {key: value for key, value in kwargs.items() if key not in self.types}
                kwargs = {key: value for key, value in kwargs.items() if key in self.types}
                if not self._takes_rest:
                    unknown = next(iter(rest))
                    raise ValueError(f"no parameter {unknown!r}. {suggest(unknown, self.types)}")
                rest = {key: _untyped(key, value) for key, value in rest.items()}
            dumped = self._codec.dump(kwargs)
        except (TypeError, ValueError) as error:
            raise self._invalid(error) from None
        content: dict[str, Any]
        content = {"data": dumped} if self._by_name else self._places.scatter(dumped, rest)
        if not self._codec.is_plain and (unset := self._places.unset_in(kwargs)):
            content["unset"] = unset
        return content

    def carry(self, data: Any, headers: Mapping[str, Any]) -> dict[str, Any]:
        """Return what carries data that may hold more than the job takes, such as an output.

        JSON is left for the job to validate. Other values need the job's annotations to travel.
        """
        with contextlib.suppress(ValueError):
            return {"data": only_json(data)}
        data = data if self._places.whole else fields_of(data) or data
        given = self.arguments(
            data if self._places.uses_data or isinstance(data, Mapping) else {}, headers
        )
        taken = {key: given[key] for key in given if key in self.types or self._takes_rest}
        content = self.write((), taken)
        for key in given.keys() - taken.keys():
            with contextlib.suppress(ValueError):
                content["data"][key] = only_json(given[key])
        content.pop("headers", None)
        return content

    def arguments(self, data: Any, headers: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return what `write` takes, from data and headers as a producer would send them."""
        if self._by_name and isinstance(data, Mapping):
            return data
        try:
            self._places.check_shape(data)
            found, rest = self._places.gather(data, headers)
        except ValueError as error:
            raise self._invalid(error) from None
        return found | rest

    def as_json(self, data: Any) -> Any:
        """Return data as it would travel, whether or not it is valid."""
        if not (self._by_name and isinstance(data, Mapping)):
            return to_jsonable_python(data, bytes_mode="base64")
        known = {key: value for key, value in data.items() if key in self.types}
        rest = {key: value for key, value in data.items() if key not in known}
        try:
            return to_jsonable_python(rest) | self._codec.serialise(known)
        except ValueError as error:
            raise self._invalid(error) from None

    def spell_out(self, data: Any, headers: Any) -> tuple[Any, Any]:
        """Return data and headers from `digits.parse`, with strings for their decimals."""
        return self._places.rewrite(data, headers, self._codec.spell_out)

    @cached_property
    def json_schemas(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The JSON Schema of the inputs, and of the output."""
        return self._codec.json_schema(), self.output.json_schema()

    def _add(self, parameter: inspect.Parameter, annotation: Any) -> None:
        name = parameter.name
        if parameter.kind is parameter.VAR_KEYWORD:
            self._takes_rest = True
            return
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
            raise ValueError(f"data is passed by keyword, which parameter {name!r} does not allow")
        if annotation in _CONTEXT:
            raise ValueError(f"{name}: Context must be the first parameter")
        default = parameter.default
        if type(default).__name__ == "FieldInfo":
            annotation = Annotated[annotation, default]
            default = parameter.empty if default.is_required() else default.default
        if default is not parameter.empty:
            self.defaults[name] = default
        self.types[name] = annotation

    def _invalid(self, problem: object) -> InvalidDataError:
        text = f"Invalid data for job {self._job!r}: {problem}"
        return InvalidDataError(text if text.endswith((".", "?")) else f"{text}.")


def _untyped(name: str, value: Any) -> Any:
    try:
        return only_json(value)
    except ValueError as error:
        raise ValueError(f"{name}: {error}; make it a parameter with an annotation") from None
