"""Reading and writing YAML, with CloudFormation's tags in their long form."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from joblane.errors import DeclarationError

_MAX_BYTES = 4 * 2**20
_MAX_VALUES = 500_000
_MAX_DEPTH = 100


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"{key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _intrinsic(loader: _Loader, name: str, node: yaml.Node) -> dict[str, Any]:
    value: Any
    if isinstance(node, yaml.ScalarNode):
        value = node.value.split(".", 1) if name == "GetAtt" else node.value
    elif isinstance(node, yaml.SequenceNode):
        value = loader.construct_sequence(node, deep=True)
    else:
        assert isinstance(node, yaml.MappingNode)
        value = loader.construct_mapping(node, deep=True)
    return {name if name in ("Ref", "Condition") else f"Fn::{name}": value}


def _number(loader: _Loader, node: yaml.ScalarNode) -> Any:
    # YAML 1.1 would turn the account 012345 into octal, 12:30 into 750 and 3.10 into 3.1.
    if re.fullmatch(r"[-+]?(0|[1-9][\d_]*)", node.value):
        return int(node.value)
    exact = re.fullmatch(r"-?\d+\.\d+", node.value) and str(float(node.value)) == node.value
    return float(node.value) if exact else node.value


_Loader.add_multi_constructor("!", _intrinsic)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:int", _number)
_Loader.add_constructor("tag:yaml.org,2002:float", _number)


def read(path: Path) -> dict[str, Any]:
    """Return the mapping in a YAML or JSON file. An empty file is an empty mapping."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is over 4 MiB")
        document = _expand(yaml.load(path.read_bytes(), _Loader), 0, [_MAX_VALUES])
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DeclarationError(f"{path.name}{line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise DeclarationError(f"{path.name} is not UTF-8 text; save it as UTF-8.") from None
    except RecursionError:
        raise DeclarationError(f"{path.name} is nested too deeply.") from None
    except (OSError, ValueError) as error:
        raise DeclarationError(f"{path.name} cannot be read: {error}.") from None
    if not isinstance(document, dict | None):
        raise DeclarationError(f"{path.name} must hold keys and values at its top level.")
    return document or {}


def _expand(value: Any, depth: int, budget: list[int]) -> Any:
    """Copy a document so that no two places share a value, as YAML's aliases make them."""
    budget[0] -= 1
    if budget[0] < 0 or depth > _MAX_DEPTH:
        raise ValueError(f"it has over {_MAX_VALUES:,} values or {_MAX_DEPTH} levels")
    if isinstance(value, dict):
        return {key: _expand(each, depth + 1, budget) for key, each in value.items()}
    return (
        [_expand(each, depth + 1, budget) for each in value] if isinstance(value, list) else value
    )


def is_intrinsic(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and len(value) == 1
        and ("Ref" in value or str(next(iter(value))).startswith("Fn::"))
    )


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _mapping(dumper: _Dumper, value: dict[str, Any]) -> yaml.Node:
    short = is_intrinsic(value) and "\\n" not in str(value)
    return dumper.represent_mapping("tag:yaml.org,2002:map", value, short)


def _text(dumper: _Dumper, value: str) -> yaml.Node:
    # Other readers take 089 or 1e3 for a number, though PyYAML does not.
    style = "|" if "\n" in value else "'" if re.fullmatch(r"[-+\d._eE]+", value) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)


_Dumper.add_representer(dict, _mapping)
_Dumper.add_representer(str, _text)


def write(document: dict[str, Any]) -> str:
    return yaml.dump(
        document, Dumper=_Dumper, sort_keys=False, width=4096, default_flow_style=False
    )
