import pytest

from joblane import DeclarationError


def test_listeners_observe_and_cannot_change_an_outcome(router, box):
    seen = []

    async def note(event):
        seen.append((event.kind, event.job, event.attempt, event.output))

    for kind in ("taken", "retrying", "finished"):
        router.on(kind)(lambda event: exit(1))
        router.on(kind)(note)
    router.job("Flaky")(lambda ctx: 1 / (ctx.attempt - 1)).enqueue()
    assert [result.outcome for result in box.advance(60)] == ["retrying", "finished"]
    assert seen == [
        ("taken", "Flaky", 1, None),
        ("retrying", "Flaky", 1, None),
        ("taken", "Flaky", 2, None),
        ("finished", "Flaky", 2, 1),
    ]
    with pytest.raises(DeclarationError, match="Did you mean 'dead'"):
        router.on("died")(note)
