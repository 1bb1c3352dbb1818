"""The `Witness` of a process that another answers for."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from time import sleep

from joblane.core.lifecycle import STOPPING
from joblane.core.run import Run
from joblane.core.witness import Claim
from joblane.supervision.journal import Journal

#: A process that has said nothing for several beats is frozen.
_BEAT = 0.1


class Reporter:
    """Each piece of news names a method of the `Ward` or of its `Holdings`."""

    _is_over = False

    def __init__(self, journal: Journal) -> None:
        self.tell = journal.write

    def begin(self, healthy: Callable[[], bool]) -> None:
        """Say that the application has loaded, and from now on that the process is not frozen."""

        def beat() -> None:
            while not self._is_over:
                self.tell("beat", healthy())
                sleep(_BEAT)

        self.tell("loaded", dict(os.environ))
        threading.Thread(target=beat, name="joblane-beat", daemon=True).start()

    def received(self, runs: Sequence[Run], visibility: float) -> None:
        if runs:
            records = {id(run): run.delivery.record for run in runs}
            self.tell("received", runs[0].delivery.source, records, visibility)

    def took(self, run: Run) -> None:
        self.tell("took", id(run))

    def claimed(self, run: Run, claim: Claim) -> None:
        self.tell("claimed", id(run), claim)

    def released(self, run: Run) -> None:
        self.tell("released", id(run))

    def began(self, run: Run) -> None:
        self.tell("began", id(run), run.delivery.name, run.started, run.watch.deadline)

    def allowed(self, run: Run) -> None:
        self.tell("allowed", id(run), run.attempts.allowed)

    def returned(self, run: Run) -> None:
        if not run.watch.abandoned:
            self.tell("returned", id(run))

    def settled(self, run: Run) -> None:
        if run.acknowledged and run.delivery.source and not run.told:
            self.tell("acknowledged", id(run))
        elif run.delivery.source or run.outcome is not STOPPING:  # No queue would keep it.
            self.tell("gone", [id(run)])

    def ticked(self, until: float) -> None:
        self.tell("ticked", until)

    def deleted(self, runs: Iterable[Run]) -> None:
        self.tell("gone", [*map(id, runs)])
