"""Django's tasks take more than JSON holds: keys that are not strings, NaN and infinities."""

from __future__ import annotations

import json
import math
from typing import Any

from django.utils.json import normalize_json

_TAG = "__joblane__"


def pack(value: Any) -> Any:
    """Return JSON from which `unpack` gives what Django's own backends would pass."""
    # Through text, which makes plain values of subclasses such as Django's choices.
    return json.loads(json.dumps(_tagged(normalize_json(value))))


def unpack(value: Any) -> Any:
    match value:
        case {"__joblane__": "float", "text": text}:
            return float(text)
        case {"__joblane__": "dict", "items": items}:
            return {unpack(key): unpack(part) for key, part in items}
        case dict():
            return {key: unpack(part) for key, part in value.items()}
        case list() | tuple():
            return [unpack(part) for part in value]
    return value


def _tagged(value: Any) -> Any:
    match value:
        case float() if not math.isfinite(value):
            return {_TAG: "float", "text": str(value)}
        case dict() if _TAG in value or not all(isinstance(key, str) for key in value):
            return {_TAG: "dict", "items": [_tagged(list(pair)) for pair in value.items()]}
        case dict():
            return {key: _tagged(part) for key, part in value.items()}
        case list():
            return [_tagged(part) for part in value]
    return value
