"""Carrying trace context across the queue, and a span for each job.

A tracer is used only if the application has imported it, so others pay nothing.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from joblane.errors import BusinessError, Snooze

if TYPE_CHECKING:
    from joblane.core.run import Run

_OTEL, _XRAY = "opentelemetry.trace", "aws_xray_sdk.core"
_W3C = ("traceparent", "tracestate")


def is_on() -> bool:
    return _OTEL in sys.modules or _XRAY in sys.modules


def outgoing(parent: Run | None) -> dict[str, str]:
    """Return the context for a job that is being enqueued: W3C's fields, and `xray`."""
    context = incoming(parent) if parent else {}
    if "xray" not in context and (header := os.environ.get("_X_AMZN_TRACE_ID")):
        context["xray"] = header
    if _OTEL in sys.modules:
        _propagator().inject(context)
    if _XRAY in sys.modules and (entity := _open_entity()):
        context["xray"] = f"Root={entity.trace_id};Parent={entity.id};Sampled={entity.sampled:d}"
    return context


def incoming(run: Run) -> dict[str, str]:
    context = dict(run.message.get("trace") or {})
    for name, attribute in (run.record.get("messageAttributes") or {}).items():
        if name in _W3C and attribute.get("stringValue"):
            context.setdefault(name, attribute["stringValue"])
    if header := run.record.get("attributes", {}).get("AWSTraceHeader"):
        context.setdefault("xray", header)
    return context


@contextmanager
def span(run: Run) -> Iterator[None]:
    """Spans note an error's type but not its text, which may quote job data."""
    with ExitStack() as stack:
        if _OTEL in sys.modules:
            stack.enter_context(_otel_span(run))
        if _XRAY in sys.modules:
            stack.enter_context(_xray_span(run))
        yield


@contextmanager
def _otel_span(run: Run) -> Iterator[None]:
    from opentelemetry import trace

    with trace.get_tracer("joblane").start_as_current_span(
        run.name,
        _propagator().extract(incoming(run)) or None,
        trace.SpanKind.CONSUMER,
        {"messaging.system": "aws_sqs", "messaging.message.id": run.id, "attempt": run.attempt},
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Snooze | BusinessError):
                current.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise


@contextmanager
def _xray_span(run: Run) -> Iterator[None]:
    from aws_xray_sdk.core import xray_recorder as recorder
    from aws_xray_sdk.core.models.trace_header import TraceHeader

    # Lambda owns the segment, and links it to each message's trace by itself.
    if nested := _open_entity() is not None:
        entity = recorder.begin_subsegment(run.name)
    else:
        header = TraceHeader.from_header_str(incoming(run).get("xray"))
        sampled = 1 if header.sampled == 1 else 0
        entity = recorder.begin_segment(run.name, header.root, header.parent, sampled)
    try:
        if entity:
            entity.put_annotation("job_id", run.id)
        yield
    except BaseException as error:
        if entity and not isinstance(error, Snooze | BusinessError):
            entity.add_fault_flag()
        raise
    finally:
        recorder.end_subsegment() if nested else recorder.end_segment()


def _open_entity() -> Any:
    context = sys.modules[_XRAY].xray_recorder.context
    # Asked outside a segment, the SDK would log an error.
    on_lambda = type(context).__name__ == "LambdaContext"
    return (
        context.get_trace_entity()
        if on_lambda or getattr(context._local, "entities", None)
        else None
    )


def _propagator() -> Any:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()
