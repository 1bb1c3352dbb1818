"""Letting go of a settled job's memory, which would otherwise add up over a batch."""

from __future__ import annotations

import gc

from joblane.core.failure import GROUP, related
from joblane.core.run import Run

_RELEASED = Exception("The job's error has been reported, and let go of.")


def release(run: Run) -> None:
    """Only the caller of a direct run has any further use for its output or its error."""
    assert run.outcome
    error = run.outcome.error
    if run.raised is not None:
        _clear_frames(run.raised)
        run.raised = None
    if run.source:
        kept = _RELEASED if isinstance(error, Exception) else error
        run.outcome = run.outcome._replace(output=None, error=kept)


def _clear_frames(error: BaseException) -> None:
    """A traceback holds each frame's locals, often in a cycle that only a collection would find."""
    for each in [*related(error, hidden=True)]:
        vars(each).pop(GROUP, None)
        trace = each.__traceback__
        while trace:
            # Python tracks a frame once it has ended. Clearing a paused one would close it.
            if gc.is_tracked(trace.tb_frame):
                trace.tb_frame.clear()
            trace = trace.tb_next
