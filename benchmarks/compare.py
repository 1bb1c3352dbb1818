"""Interleaved samples, their ratios, and the targets that they are held to."""

from collections.abc import Callable
from statistics import median
from typing import NamedTuple


class Samples(NamedTuple):
    name: str
    values: list[float]


class Target(NamedTuple):
    text: str
    met: Callable[["Row"], bool]


class Row(NamedTuple):
    """The ratio of `over` to `under`. Without a target, it is there for reference."""

    work: str
    over: Samples
    under: Samples
    unit: str
    target: Target | None

    @property
    def pairs(self):
        # Samples of one round met the same load, so they are compared with each other.
        return list(zip(self.over.values, self.under.values, strict=True))

    @property
    def ratios(self):
        return [over / under for over, under in self.pairs]


class Table(NamedTuple):
    """Figures that are not ratios. Each row maps the same headings to its cells."""

    caption: str
    rows: list[dict[str, str]]


def at_least(times):
    return Target(f"at least {times}x", lambda row: median(row.ratios) >= times)


def at_most(times):
    return Target(f"at most {times}x", lambda row: median(row.ratios) <= times)


AHEAD = Target("above 1x", lambda row: median(row.ratios) > 1)


def interleave(measure, names, repeats):
    """Return samples of `measure(name)` by name. Each round starts with another contender."""
    names = list(names)
    samples = {name: Samples(name, []) for name in names}
    for _ in range(repeats):
        for name in names:
            samples[name].values.append(measure(name))
        names.append(names.pop(0))
    return samples


def pick(samples, figure):
    """Return one figure of samples that each hold several."""
    return Samples(samples.name, [value[figure] for value in samples.values])
