"""Joblane's environment variables, without the values that `sam local` makes up."""

from __future__ import annotations

import os
import re

# SAM gives a Ref its logical id, a GetAtt a Lambda ARN, and a URL the suffix "localhost".
_MADE_UP = {
    "JOBLANE_(QUEUE|DEAD)_.*": r"(?!https?://).*|https://sqs\.[\w-]+\.localhost/.*",
    "JOBLANE_SCHEDULER_.*": "ScheduleGroup|arn:[^:]*:lambda:.*",
    "JOBLANE_TABLE": "JobTable",
    "JOBLANE_STACK": "local",
}


def variable(name: str) -> str | None:
    value = os.environ.get(name)
    if value and os.environ.get("AWS_SAM_LOCAL"):
        for names, values in _MADE_UP.items():
            if re.fullmatch(names, name) and re.fullmatch(values, value):
                return None
    return value or None
