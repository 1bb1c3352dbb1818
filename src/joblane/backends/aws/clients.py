"""boto3 clients whose calls end in time, and fail with Joblane's errors."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from collections.abc import Callable, Iterator
from functools import cache, partial
from time import monotonic
from typing import Any

from joblane.core.ports import answer_by
from joblane.errors import BackendError, ConfigurationError
from joblane.process.threads import spawn

WIDTH = 32
_CONNECTIONS = 2 * WIDTH
#: The frequent calls. Their answers are used as JSON has them, with bytes in base64.
_PLAIN_JSON = ("ReceiveMessage", "DeleteMessageBatch", "SendMessageBatch")
_DENIED = ("AccessDenied", "AccessDeniedException", "KMS.AccessDeniedException")
_MISSING = (
    "QueueDoesNotExist",
    "AWS.SimpleQueueService.NonExistentQueue",
    "ResourceNotFoundException",
)
_BAD_CREDENTIALS = (
    *("ExpiredToken", "ExpiredTokenException", "InvalidClientTokenId", "InvalidSecurity"),
    *("SignatureDoesNotMatch", "UnrecognizedClientException", "InvalidSignatureException"),
)


# A job may fork while a call behind it loads boto3, which the child could then never finish.
_loading = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


class ServiceError(BackendError):
    """An AWS service's own error, with its code and response."""

    def __init__(self, text: str, code: str, response: dict[str, Any]) -> None:
        super().__init__(text)
        self.code = code
        self.response = response


class MissingError(ConfigurationError):
    """A queue, table or schedule does not exist."""


class Clients:
    def __init__(self, profile: str | None = None, region: str | None = None) -> None:
        self._profile = profile
        self._region = region
        self._session: Any = None
        self._clients: dict[object, Any] = {}
        self._shortcuts: dict[str, Callable[..., Any]] = {}
        self._lock = threading.Lock()
        #: Many threads may each have many items to write, and the connections are only so many.
        self._table_calls = threading.BoundedSemaphore(_CONNECTIONS)

    def take_shortcuts(self) -> None:
        """From now on, hooks and mocks of boto3 do not see a worker's receives and deletes."""
        _load_boto()
        from joblane.backends.aws import shortcut

        self._shortcuts = {name: partial(shortcut.call, name) for name in shortcut.TARGETS}

    def client(self, service: str, region: str | None = None, patient: bool = False) -> Any:
        key = (service, region, patient)
        if key not in self._clients:
            self._clients[key] = _in_time(1, self._create, key)
        return self._clients[key]

    def call(
        self, service: str, operation: str, region: str | None = None, /, **parameters: Any
    ) -> Any:
        client = self.client(
            service, region, "WaitTimeSeconds" in parameters or "Payload" in parameters
        )
        shortcut = self._shortcuts.get(operation)
        if shortcut and (answer := shortcut(self._session, client, parameters)) is not None:
            return answer
        call = partial(getattr(client, operation), **parameters)
        if service == "dynamodb":
            call = partial(_holding, self._table_calls, call)
        # Half of the time, so that a service which hangs leaves some for the others.
        return _in_time(0.5, _translating, service, parameters, call)

    def pages(self, service: str, operation: str, key: str, /, **parameters: Any) -> Iterator[Any]:
        """Yield the items under `key` in every page of a listing."""
        pages = iter(self.client(service).get_paginator(operation).paginate(**parameters))
        while page := _in_time(0.5, _translating, service, parameters, partial(next, pages, None)):
            yield from page.get(key) or ()

    def _create(self, key: tuple[str, str | None, bool]) -> Any:
        boto3, configuration, exceptions = _load_boto()
        service, region, patient = key
        config = configuration.Config(
            connect_timeout=3,
            read_timeout=30 if patient else 10,
            retries={"mode": "standard", "total_max_attempts": 3},
            max_pool_connections=_CONNECTIONS,
            parameter_validation=False,
        )
        with self._lock:
            try:
                if key not in self._clients:
                    self._session = self._session or boto3.Session(profile_name=self._profile)
                    # botocore reads AWS_DEFAULT_REGION, but containers are given only AWS_REGION.
                    region = region or self._region or self._session.region_name
                    region = region or os.environ.get("AWS_REGION")
                    client = self._session.client(service, region, config=config)
                    for operation in _PLAIN_JSON if service == "sqs" else ():
                        client.meta.events.register(f"before-parse.sqs.{operation}", _take_json)
                    self._clients[key] = client
            except exceptions.BotoCoreError as error:
                raise ConfigurationError(
                    f"{str(error).rstrip('.')}. Check AWS_PROFILE and AWS_DEFAULT_REGION, "
                    "or --profile and --region."
                ) from None
            return self._clients[key]


@cache
def _load_boto() -> tuple[Any, Any, Any]:
    with _loading:
        import boto3
        from botocore import config, exceptions

    return boto3, config, exceptions


def _holding(slots: threading.BoundedSemaphore, call: Callable[[], Any]) -> Any:
    with slots:
        return call()


def _take_json(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any
) -> None:
    """Spare botocore from rebuilding an answer field by field, which costs more than ten jobs."""
    if response_dict["status_code"] == 200:
        with contextlib.suppress(ValueError):  # botocore knows what to make of anything else.
            customized_response_dict.update(json.loads(response_dict["body"]))
            response_dict["body"] = b""


def _in_time(share: float, function: Callable[..., Any], *args: Any) -> Any:
    if (deadline := answer_by.get()) is None:
        return function(*args)
    if (left := deadline - monotonic()) > 0:
        try:
            return spawn(function, *args).result(left * share)
        except TimeoutError:
            pass
    raise BackendError("AWS did not answer in the time that the invocation had left.")


def _translating(service: str, parameters: dict[str, Any], call: Callable[[], Any]) -> Any:
    *_, exceptions = _load_boto()
    try:
        return call()
    except exceptions.ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        action = f"{service}:{error.operation_name.removesuffix('Batch')}"
        target = parameters.get("QueueUrl") or parameters.get("TableName") or "the resource"
        if code in _DENIED:
            problem = f"Access denied: allow {action} on {target} for these credentials."
        elif code in _MISSING:
            problem = f"{target} does not exist ({code}). Check the name, account and region."
            raise MissingError(problem) from None
        elif code in _BAD_CREDENTIALS:
            problem = f"AWS refused the credentials ({code}). Log in again, or check the profile."
        else:
            raise ServiceError(f"{action} failed: {error}", code, error.response) from None
        raise ConfigurationError(problem) from None
    except (exceptions.NoCredentialsError, exceptions.TokenRetrievalError, exceptions.SSOError):
        raise ConfigurationError(
            "No usable AWS credentials. Log in, or set AWS_PROFILE or --profile."
        ) from None
    except exceptions.BotoCoreError as error:
        raise BackendError(f"{service} could not be reached: {error}") from None
