"""Where in a message each of a job's parameters travels."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, NamedTuple, cast, get_args, get_origin

from joblane.model.parts import Unset, restore_unset, unset_in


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


class Places:
    """Its methods raise `ValueError`."""

    def __init__(self, annotations: Mapping[str, Any], required: Collection[str]) -> None:
        self._of = {name: _marked(name, annotation) for name, annotation in annotations.items()}
        self._required = required
        #: Whether each parameter is the key of `data` with its own name.
        self.by_name = all(places == [Place(False, name)] for name, places in self._of.items())
        #: The parameters that take the whole of `data`.
        self.whole = [name for name, places in self._of.items() if Place(False, None) in places]
        self.uses_data = any(not each.header for places in self._of.values() for each in places)

    def check_shape(self, data: Any) -> None:
        if not (data is None or isinstance(data, Mapping) or self.whole):
            raise ValueError(
                f"it is a {type(data).__name__}, not an object; give a dict, or annotate a "
                "parameter Annotated[T, Data()] to take it whole"
            )

    def gather(
        self, data: Any, headers: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the values found for the parameters, and the keys of `data` left over."""
        keyed = data if isinstance(data, Mapping) else {}
        found, rest = {}, dict(keyed)
        for name, places in self._of.items():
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
        return found, {key: value for key, value in rest.items() if key not in self._of}

    def from_headers(self, headers: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: headers[key]
            for name, places in self._of.items()
            for header, key in reversed(places)
            if header and key and key in headers
        }

    def unset_in(self, arguments: Mapping[str, Any]) -> Unset:
        unset: Any = {}
        for name, value in arguments.items():
            header, key = self._of[name][0]
            if (found := unset_in(value)) and key is None:
                unset = found | unset
            elif found:
                unset.setdefault("headers" if header else "parts", {})[key] = found
        return cast(Unset, unset)

    def restore_unset(self, arguments: Mapping[str, Any], unset: Unset) -> None:
        for name, places in self._of.items():
            for header, key in places:
                inner = unset.get("headers") if header else unset.get("parts")
                if found := unset if key is None else (inner or {}).get(key):
                    restore_unset(arguments.get(name), found)

    def scatter(self, values: dict[str, Any], rest: dict[str, Any]) -> dict[str, Any]:
        headers: dict[str, Any] = {}
        whole: Any = {}
        for name, value in values.items():
            header, key = self._of[name][0]
            if key is None:
                whole = value
            else:
                (headers if header else rest)[key] = value
        data = whole | rest if rest else whole
        return {"data": data, "headers": headers} if headers else {"data": data}

    def rewrite(
        self, data: Any, headers: Any, change: Callable[[str, Any], Any]
    ) -> tuple[Any, Any]:
        """Return data and headers after `change` has had each parameter's name and value."""
        found = {False: data, True: headers}
        for name, places in self._of.items():
            for header, key in places:
                source = found[header]
                if key is None:
                    found[header] = change(name, source)
                elif isinstance(source, dict) and key in source:
                    found[header] = source | {key: change(name, source[key])}
        return found[False], found[True]


def _marked(name: str, annotation: Any) -> list[Place]:
    extras = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    return [
        Place(True, each.name or name) if isinstance(each, Header) else Place(False, each.name)
        for each in extras
        if isinstance(each, Header | Data)
    ] or [Place(False, name)]
