"""The AWS requests that a process makes."""

import contextlib
from time import perf_counter
from typing import NamedTuple
from unittest import mock

from botocore.auth import SigV4Auth


class Call(NamedTuple):
    service: str
    operation: str
    time: float


@contextlib.contextmanager
def recording(calls):
    """Add each request to `calls` as it is signed, which boto3, aiobotocore and kombu all do."""
    sign = SigV4Auth.add_auth

    def add_auth(self, request):
        operation = request.headers.get("X-Amz-Target", request.method).rpartition(".")[2]
        calls.append(Call(self._service_name, operation, perf_counter()))
        sign(self, request)

    with mock.patch.object(SigV4Auth, "add_auth", add_auth):
        yield calls
