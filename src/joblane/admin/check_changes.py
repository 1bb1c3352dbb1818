"""What a deploy of this code would leave without a queue or a job."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache, cached_property, partial
from typing import Any

from joblane.admin.dead import DeadLetters, Selection, fields_in
from joblane.admin.finding import Finding, Report
from joblane.admin.stack import LiveStack
from joblane.backends.aws import AwsBackend
from joblane.backends.aws.settings import output_name
from joblane.core.ports import Address
from joblane.core.system import System
from joblane.features import groups
from joblane.model.queue import Queue


class Changes:
    """`jobs` is what the deployed functions say that they have, if any could."""

    def __init__(
        self, system: System, backend: AwsBackend, stack: LiveStack, jobs: dict[str, Any] | None
    ) -> None:
        self._system, self._registry = system, system.registry
        self._backend, self._stack, self._jobs = backend, stack, jobs
        self._unseen: dict[Queue, int] = {}
        self._callback = cache(partial(groups.callback, system))

    def findings(self, retired: Collection[str]) -> list[Finding]:
        """The user vouches that no waiting message is for a `retired` job."""
        return [*self._of_queues(), *self._of_jobs(retired), *self._of_retained()]

    def _of_queues(self) -> Iterator[Finding]:
        for queue in self._stack.queues:
            if any(
                self._stack.is_deployed_as(each, queue) for each in self._registry.queues.values()
            ):
                continue
            live = self._backend.url(Address(queue))
            held = {
                "messages": self._depth(queue),
                "dead letters": sum(self._backend.depth(Address(queue, dead=True))),
                "long delays": len(self._stack.delays_to(live)),
            }
            if any(held.values()):
                yield Finding(
                    "error",
                    f"queue {queue.name}",
                    f"This code would take it out of the stack, with {_counted(held)}.",
                    "Keep it declared until it is empty, or deploy and then run joblane drain.",
                )

    def _of_jobs(self, retired: Collection[str]) -> Iterator[Finding]:
        deployed = {
            name: job["queue"]
            for own, job in (self._jobs or {}).items()
            for name in (own, *job["aliases"])
        }
        gone = sorted(deployed.keys() - self._registry.names.keys())
        if self._jobs is None:
            gone = sorted((self._letters + self._delays).keys() - self._registry.names.keys())
            if self._unseen or any(map(self._depth, self._stack.queues)):
                problem = "No function says which jobs are deployed, so a waiting one may be gone."
                yield Finding("unchecked", "the stack", problem, "Keep old names in aliases=.")
        for name in gone:
            report, keep = Report(f"job {name}"), "Keep the job, or keep its name in aliases="
            held = {"dead letters": self._letters[name], "long delays": self._delays[name]}
            if any(held.values()):
                report.add(f"This code lacks it, and it still has {_counted(held)}.", f"{keep}.")
            if name not in retired:
                fix = f"{keep}, until they have run. If none is for it, pass --retired {name}."
                self._add_unread(report, deployed.get(name, ""), fix)
            yield from report

    def _add_unread(self, report: Report, own: str, fix: str) -> None:
        """Reading a live queue would spend its messages' receives, so any may be the job's."""
        for queue in self._stack.queues:
            held = {"messages": self._depth(queue), "dead letters": self._unseen.get(queue, 0)}
            if any(held.values()):
                # Another queue's may have been sent before the job moved, or lead to it.
                likely = held["messages"] and _same_name(queue.name, own)
                problem = f"This code lacks it, and queue {queue.name} has {_counted(held)}"
                problem += " that could not be read, and may need it."
                report.add(problem, fix, "error" if likely else "unchecked")

    def _of_retained(self) -> Iterator[Finding]:
        for each in self._stack.retained():
            delays = len(self._stack.delays_to(each.url))
            held = {each.holds: sum(self._backend.depth(each.address)), "long delays": delays}
            subject = f"retained queue {each.name}"
            if any(held.values()):
                problem = f"It has left the stack, and nothing will read its {_counted(held)}."
                yield Finding("error", subject, problem, f"Run joblane drain {each.name}.")
            else:
                fix = "Delete it once nothing sends to it."
                yield Finding("warning", subject, "It has left the stack, and is empty.", fix)

    def _depth(self, queue: Queue) -> int:
        return sum(self._backend.depth(Address(queue)))

    @cached_property
    def _letters(self) -> Counter[str]:
        reader = DeadLetters(self._system, self._stack.queues, Selection())
        with contextlib.closing(reader), contextlib.closing(reader.look()) as letters:
            found = Counter(name for each in letters for name in self._needs(each.body, each.job))
        self._unseen = reader.unseen
        return found

    @cached_property
    def _delays(self) -> Counter[str]:
        bodies = (each["Target"]["Input"] for each in self._stack.read(self._stack.delays))
        return Counter(name for body in bodies for name in self._needs(body))

    def _needs(self, body: str, otherwise: str = "") -> set[str]:
        """Return the jobs that a message needs: its own, and those that follow it or its group."""
        if not (message := fields_in(self._system, body)):
            return {otherwise} if otherwise[:1].isalnum() else set()
        links: list[Any] = [message]
        if member := message.get("member"):
            links += filter(None, [self._callback(member["group"])])
        for link in links:
            links += filter(None, [link.get("then"), *(link.get("on_error") or {}).values()])
        return {link["job"] for link in links}


def _same_name(first: str, second: str) -> bool:
    return output_name(first.replace("-", "_")) == output_name(second.replace("-", "_"))


def _counted(held: dict[str, int]) -> str:
    return " and ".join(
        f"{n:,} {what.removesuffix('s' * (n == 1))}" for what, n in held.items() if n
    )
