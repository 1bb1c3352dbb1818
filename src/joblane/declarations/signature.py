"""How a job's parameters and output map to a message."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from pydantic_core import to_jsonable_python

from joblane.declarations.codec import Codec, only_json
from joblane.declarations.context import Context
from joblane.declarations.errors import InvalidDataError, InvalidOutputError, suggest

_CONTEXT = (Context, Context | None)


class Header:
    """`Annotated[T, Header()]` reads the header named like the parameter, or `name`."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name


class Data:
    """`Annotated[T, Data()]` takes the whole of `data`, and `Data(name)` one key of it.

    With several markers, a parameter comes from the first that is present.
    """

    def __init__(self, name: str | None = None) -> None:
        self.name = name


class Place(NamedTuple):
    """Where in a message a parameter comes from. No key means the whole of `data`."""

    header: bool
    key: str | None

    def __str__(self) -> str:
        return f"header {self.key!r}" if self.header else f"data {self.key!r}"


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
        self.output_type = hints.get("return", Any)
        self.types: dict[str, Any] = {}
        self.defaults: dict[str, Any] = {}
        self.places: dict[str, list[Place]] = {}
        self._takes_rest = False
        for parameter in parameters[self.takes_context :]:
            self._add(parameter, hints.get(parameter.name, Any))
        self._by_name = not self._takes_rest and all(
            places == [Place(False, name)] for name, places in self.places.items()
        )
        self._required = self.types.keys() - self.defaults.keys()
        self._codec = Codec(self.types, self._required)
        self._output = Codec({"output": self.output_type}, ["output"]) if self._typed else None

    @property
    def takes_text(self) -> bool:
        """Whether one string parameter takes the whole of `data`."""
        return any(
            Place(False, None) in places and get_args(self.types[name])[0] is str
            for name, places in self.places.items()
        )

    @property
    def _typed(self) -> bool:
        return self.output_type not in (Any, type(None))

    def read(self, data: Any, headers: Mapping[str, Any] | None) -> dict[str, Any]:
        """Return the job's arguments from a message's data and headers."""
        try:
            if self._by_name:
                if type(data) is not dict and data is not None and self.types:
                    raise ValueError(
                        f"it is a {type(data).__name__}, not an object; a parameter annotated "
                        "Annotated[T, Data()] would take it whole"
                    )
                return self._codec.load(data if type(data) is dict else {})
            found, rest = self._gather(data, headers or {})
            return self._codec.load(found) | (rest if self._takes_rest else {})
        except ValueError as error:
            raise self._invalid(error) from None

    def write(
        self,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        headers: Mapping[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Return the data and headers for a call. `headers` can stand in for its arguments."""
        if args:
            positional = dict(zip(self.types, args, strict=False))
            if len(positional) < len(args) or positional.keys() & kwargs.keys():
                raise self._invalid("too many arguments")
            kwargs = {**positional, **kwargs}
        if headers and not self._by_name:
            kwargs = {**self._from_headers(headers), **kwargs}
        try:
            rest: dict[str, Any] = {}
            if not kwargs.keys() <= self.types.keys():
                rest = {key: value for key, value in kwargs.items() if key not in self.types}
                kwargs = {key: value for key, value in kwargs.items() if key in self.types}
                if not self._takes_rest:
                    unknown = next(iter(rest))
                    raise ValueError(f"no parameter {unknown!r}. {suggest(unknown, self.types)}")
                only_json(rest)
            dumped = self._codec.dump(kwargs, exactly=True)
        except (TypeError, ValueError) as error:
            raise self._invalid(error) from None
        return (dumped, {}) if self._by_name else self._scatter(dumped, rest)

    def arguments(self, data: Any, headers: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return what `write` takes, from data and headers as a producer would send them."""
        if self._by_name and isinstance(data, Mapping):
            return data
        try:
            found, rest = self._gather(data, headers)
        except ValueError as error:
            raise self._invalid(error) from None
        return found | rest

    def as_json(self, data: Any) -> Any:
        """Return data as it would travel, whether or not it is valid."""
        if not (self._by_name and isinstance(data, Mapping)):
            return to_jsonable_python(data, bytes_mode="base64")
        known = {key: value for key, value in data.items() if key in self.types}
        rest = {key: value for key, value in data.items() if key not in known}
        return to_jsonable_python(rest) | self._codec.serialise(known)

    def check_output(self, output: Any) -> Any:
        """Return the output as its annotation validates it."""
        try:
            if self._output:
                return self._output.check({"output": output})["output"]
            if output is not None and self.output_type is not Any:
                raise ValueError("output: it is annotated None")
        except ValueError as error:
            raise InvalidOutputError(f"Job {self._job!r} returned a bad {error}.") from None
        return output

    def dump_output(self, output: Any) -> Any:
        """Return the output as JSON values."""
        try:
            if self._output:
                return self._output.dump({"output": output})["output"]
            return to_jsonable_python(output, bytes_mode="base64")
        except ValueError as error:
            raise InvalidOutputError(f"Job {self._job!r} returned a bad output: {error}.") from None

    def load_output(self, output: Any) -> Any:
        return self._output.load({"output": output})["output"] if self._output else output

    @cached_property
    def json_schemas(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The JSON Schema of the inputs, and of the output."""
        output = Codec({"output": self.output_type}, ["output"]).json_schema()
        output["properties"]["output"].pop("title", None)
        definitions = {"$defs": output["$defs"]} if "$defs" in output else {}
        return self._codec.json_schema(), output["properties"]["output"] | definitions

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
        extras = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
        self.types[name] = annotation
        self.places[name] = [
            Place(True, each.name or name) if isinstance(each, Header) else Place(False, each.name)
            for each in extras
            if isinstance(each, Header | Data)
        ] or [Place(False, name)]

    def _gather(
        self, data: Any, headers: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the values found for the parameters, and the keys of `data` left over."""
        keyed = data if isinstance(data, Mapping) else {}
        found, rest = {}, dict(keyed)
        for name, places in self.places.items():
            for header, key in places:
                source = headers if header else keyed
                if key is None:
                    found[name], rest = data, {}
                elif key in source:
                    found.setdefault(name, source[key])
                    if not header:
                        rest.pop(key, None)
                if name in found:
                    break
            if name not in found and name in self._required:
                raise ValueError(f"{name}: missing from {' and '.join(map(str, places))}")
        return found, {key: value for key, value in rest.items() if key not in self.types}

    def _from_headers(self, headers: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: headers[key]
            for name, places in self.places.items()
            for header, key in reversed(places)
            if header and key and key in headers
        }

    def _scatter(self, values: dict[str, Any], rest: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        headers: dict[str, Any] = {}
        whole: Any = {}
        for name, value in values.items():
            header, key = self.places[name][0]
            if key is None:
                whole = value
            else:
                (headers if header else rest)[key] = value
        return (whole | rest if rest else whole), headers

    def _invalid(self, problem: object) -> InvalidDataError:
        text = f"Invalid data for job {self._job!r}: {problem}"
        return InvalidDataError(text if text.endswith((".", "?")) else f"{text}.")
