"""Carrying trace context across the queue, and a span for each job.

A tracer is used only if the application has imported it, so others pay nothing.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from joblane.context import Context
from joblane.core.feature import Feature
from joblane.core.ports import Address
from joblane.core.run import Run, current
from joblane.core.system import System
from joblane.errors import BusinessError, Snooze
from joblane.model.message import Fields
from joblane.model.spec import JobSpec

_OTEL, _XRAY = "opentelemetry.trace", "aws_xray_sdk.core"
_W3C = ("traceparent", "tracestate")


class Tracing(Feature):
    @classmethod
    def applies(cls, system: System, spec: JobSpec, source: Address | None) -> bool:
        return _OTEL in sys.modules or _XRAY in sys.modules

    @classmethod
    def outgoing(cls, system: System, fields: Fields, options: Mapping[str, Any]) -> Fields:
        """Add W3C's fields and `xray`, unless the job is a successor that has inherited them."""
        if "trace" in fields:
            return {}
        context = _incoming(parent) if (parent := current.get()) else {}
        if "xray" not in context and (header := os.environ.get("_X_AMZN_TRACE_ID")):
            context["xray"] = header
        if _OTEL in sys.modules:
            _load_otel()[1].inject(context)
        if _XRAY in sys.modules and (entity := _open_entity()):
            context["xray"] = (
                f"Root={entity.trace_id};Parent={entity.id};Sampled={entity.sampled:d}"
            )
        return {"trace": context} if context else {}

    @classmethod
    def around(cls, run: Run, ctx: Context, call: Callable[[], Any]) -> Any:
        """Spans note an error's type but not its text, which may quote job data."""
        with ExitStack() as stack:
            if _OTEL in sys.modules:
                stack.enter_context(_otel_span(run))
            if _XRAY in sys.modules:
                stack.enter_context(_xray_span(run))
            return call()


def _incoming(run: Run) -> dict[str, str]:
    context = dict(run.fields.get("trace") or {})
    for name, attribute in run.delivery.envelope.attributes.items():
        if name in _W3C and attribute.get("stringValue"):
            context.setdefault(name, attribute["stringValue"])
    if header := run.delivery.record.get("attributes", {}).get("AWSTraceHeader"):
        context.setdefault("xray", header)
    return context


@contextmanager
def _otel_span(run: Run) -> Iterator[None]:
    trace, propagator = _load_otel()
    attempt = run.attempts.number
    with trace.get_tracer("joblane").start_as_current_span(
        run.name,
        propagator.extract(_incoming(run)) or None,
        trace.SpanKind.CONSUMER,
        {"messaging.system": "aws_sqs", "messaging.message.id": run.id, "attempt": attempt},
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Snooze | BusinessError):
                span.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise


@contextmanager
def _xray_span(run: Run) -> Iterator[None]:
    from aws_xray_sdk.core.models.trace_header import TraceHeader

    recorder = sys.modules[_XRAY].xray_recorder
    # Lambda owns the segment, and links it to each message's trace by itself.
    if nested := _open_entity() is not None:
        entity = recorder.begin_subsegment(run.name)
    else:
        header = TraceHeader.from_header_str(_incoming(run).get("xray"))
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


def _load_otel() -> tuple[Any, Any]:
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return trace, TraceContextTextMapPropagator()
