"""From a record to the run that it asks for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from joblane.core import letters
from joblane.core.delivery import UNKNOWN, Delivery
from joblane.core.feature import Kinds
from joblane.core.outcome import Dead, Deferred, Outcome
from joblane.core.ports import Address, Record
from joblane.core.run import Run
from joblane.core.system import System
from joblane.errors import HopLimitError, InvalidMessageError, JoblaneError, UnknownEventError
from joblane.model import digits
from joblane.model.message import Envelope, Fields
from joblane.model.queue import MAX_BYTES
from joblane.model.spec import JobSpec
from joblane.process.lazy import load_loop

_BARE_FLOAT = re.compile(r"\d[.eE][-+\deE]++\s*+[,\]}]")
_NO_JOB: Fields = {"job": ""}


class _Job(NamedTuple):
    spec: JobSpec | None = None
    problem: Exception | None = None
    features: Kinds = ()
    wrappers: Kinds = ()
    takes_decimals: bool = False


_UNKNOWN_JOB = _Job()


class Decoder:
    """Decodes one batch. It finds each job, and the features that it declares, once."""

    def __init__(self, system: System, source: Address | None, kept: bool = False) -> None:
        self._system = system
        self._source = source
        self._kept = kept
        self._features = system.features
        self._decode = system.features.format.decode
        self._fifo = source is not None and source.queue.fifo
        self._plain = source is not None and source.queue.name in system.registry.plain
        self._jobs: dict[str, _Job] = {}

    def __call__(self, record: Record) -> Run:
        """Return a record's run, whatever its body holds."""
        fields, job, refusal, body = _NO_JOB, _UNKNOWN_JOB, None, record.get("body") or ""
        try:
            if isinstance(read := self._read(record, body), tuple):
                refusal = read
            else:
                fields, job = read, self._jobs[read["job"]]
                if not self._features.fields.isdisjoint(fields):
                    job = self._marked(job, fields)  # So that they hear of a refusal too.
                    fields, refusal = self._receive(job.spec, record, fields)
                    job = self._marked(job, fields)
                if "hops" in fields or "due" in fields:
                    refusal = self._refusal(fields) or refusal
        except (InvalidMessageError, HopLimitError) as error:
            refusal = Dead(error)
        except Exception as error:
            if not isinstance(body, str):
                raise UnknownEventError(
                    "A record's body is not a string. SQS delivers text, so write the job as a "
                    "JSON string there, or make the event with joblane event."
                ) from None
            # Such as a later format, or an event that no job is bound to yet.
            job = job._replace(problem=error)
        spec, problem, features, wrappers, _ = job
        known = record.get("attributes") or {}
        receives, group = known.get("ApproximateReceiveCount", "1"), known.get("MessageGroupId")
        attributes = letters.own_attributes(record) if record.get("messageAttributes") else {}
        delivery = Delivery(
            self._source,
            record,
            1 if receives == "1" else int(receives),
            (group or "") if self._fifo and known else None,
            Envelope(fields, attributes, fields.get("home") or group, body),
            fields.get("id") or letters.redriven_id(attributes) or record["messageId"],
            spec.name if spec else UNKNOWN,
            spec,
            problem,
            refusal,
            self._kept,
        )
        return Run(self._system, delivery, features, wrappers)

    def _read(self, record: Record, body: str) -> Fields | Outcome:
        try:
            fields = self._decode(body)
        except InvalidMessageError:
            if len(body) <= MAX_BYTES and (translated := self._translate(record, None)):
                return translated
            raise
        if self._plain and (translated := self._translate(record, fields)):
            return translated
        job = self._jobs.get(fields["job"]) or self._find(fields["job"])
        if job.takes_decimals and _BARE_FLOAT.search(body):
            return self._spelled_out(fields, digits.parse(body.removeprefix("\ufeff")))
        return fields

    def _translate(self, record: Record, fields: Fields | None) -> Fields | Outcome | None:
        for kind in self._features.kinds:
            found = kind.translate(self._system, self._source, record, fields)
            if isinstance(found, Mapping) and self._find(found["job"]).takes_decimals:
                return self._spelled_out(found, found)
            if found:
                return found
        return None

    def _find(self, name: str) -> _Job:
        spec, problem, takes_decimals = None, None, False
        try:
            spec = self._system.registry.find(name)
            spec = self._system.overrides.get(spec.name, spec)
            # Loaded here, since a job's timeout should neither pay for an import nor interrupt one.
            takes_decimals = spec.signature.takes_decimals
            if spec.is_async:
                load_loop()
        except JoblaneError as error:
            problem = error
        features, wrappers = self._features.choose(self._system, spec, self._source)
        job = self._jobs[name] = _Job(spec, problem, features, wrappers, takes_decimals)
        return job

    def _marked(self, job: _Job, fields: Fields) -> _Job:
        marked = self._features.marked(fields)
        features, wrappers = self._features.choose(self._system, job.spec, self._source, marked)
        return job._replace(features=features, wrappers=wrappers)

    def _spelled_out(self, fields: Fields, exact: Fields) -> Fields:
        """Return the fields with every digit of their decimals, from the `exact` parse."""
        signature = self._system.registry.find(fields["job"]).signature
        data, headers = signature.spell_out(exact.get("data"), exact.get("headers"))
        return {**fields, "data": data} | ({"headers": headers} if headers else {})

    def _receive(
        self, spec: JobSpec | None, record: Record, fields: Fields
    ) -> tuple[Fields, Outcome | None]:
        for kind in self._features.marked(fields):
            added = kind.receive(self._system, spec, record, fields)
            if isinstance(added, tuple):
                return fields, added
            fields = {**fields, **added}
        return fields, None

    def _refusal(self, fields: Fields) -> Outcome | None:
        most = self._system.max_hops
        if (fields.get("hops") or 0) > most:
            raise HopLimitError(
                f"A chain of jobs that enqueue jobs passed the hop limit of {most}. "
                "Continue long work with Snooze, or raise Router(max_hops=)."
            )
        early = (fields.get("due") or 0) - self._system.clock.now()
        return Deferred("it is not due yet", early) if early > 0 else None
