"""Whether a job is likely to finish in the time that an invocation has left."""

from __future__ import annotations

from joblane.core.run import Run

_MARGIN = 2
_FADING = 0.95


class Pacing:
    """Remembers how long each job has lately taken, for as long as the process lasts."""

    def __init__(self) -> None:
        self._longest: dict[str, float] = {}

    def note(self, name: str, duration: float) -> None:
        faded = self._longest.get(name, 0) * _FADING
        self._longest[name] = duration if duration > faded else faded

    def need(self, run: Run) -> float:
        """Return the seconds without which a job had better wait for the next invocation."""
        timeout = run.spec.timeout if run.spec else None
        if run.name not in self._longest:
            return timeout or 0
        need = self._longest[run.name] * _MARGIN
        return min(need, timeout or need)
