"""The Markdown table."""

import os
import platform
import re
from pathlib import Path
from statistics import median

from benchmarks import processes


def heading():
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    python = processes.run(processes.PYTHON, "--version").strip()
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory:.0f} GiB, {platform.system()}, {python}. "
        "Each figure is a median, with its range.\n\n"
        "| Work | Ratio | Of | To | Repeats | Target | Met |\n"
        "|---|---|---|---|---|---|---|"
    )


def line(row):
    figures = [
        f"{name} {_spread(values, f' {row.unit}')}" for name, values in (row.over, row.under)
    ]
    verdict = ["none", "-"]
    if row.target:
        verdict = [row.target.text, "yes" if row.target.met(row) else "**no**"]
    cells = [row.work, _spread(row.ratios, "x"), *figures, str(len(row.ratios)), *verdict]
    return _cells(cells)


def table(caption, rows):
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(["", caption, "", *map(_cells, lines)])


def _cells(cells):
    return f"| {' | '.join(cells)} |"


def _spread(values, unit):
    return f"{_number(median(values))}{unit} ({_number(min(values))} to {_number(max(values))})"


def _number(value):
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
