"""Ten times the work, against the time that it takes and, where it streams, the peak of memory."""

from benchmarks import commands
from benchmarks.compare import Row, at_most, interleave, pick
from benchmarks.routes import through_handler, through_sandbox, through_worker
from benchmarks.shapes import Shape

LINEAR, FLAT = at_most(12), at_most(1.2)


def batch(jobs):
    return through_handler(Shape(jobs=jobs, batch=jobs))


def backlog(jobs):
    return through_worker(Shape(jobs=jobs))


def sandbox(jobs):
    return through_sandbox(Shape(jobs=jobs))


#: The measurement, its smaller size, and whether it streams.
WORK = {
    "a handler's batch": (batch, 1000, False),
    "a worker's backlog, local file": (backlog, 10_000, True),
    "sandbox drain": (sandbox, 1000, False),
    "`joblane synth`, scheduled jobs": (commands.synth, 20, False),
    "`joblane dead list`": (commands.dead_list, 1000, True),
    "`joblane dead redrive`": (commands.dead_redrive, 1000, True),
}


def compare(work, measure, size, streams, repeats):
    sizes = {f"{count:,}:": count for count in (10 * size, size)}

    def figures(name):
        result = measure(sizes[name])
        return result | {"ms": result["seconds"] * 1e3}

    samples = interleave(figures, sizes, repeats).values()
    yield Row(f"Growth, {work}", *(pick(each, "ms") for each in samples), "ms", LINEAR)
    if streams:
        memory = (pick(each, "memory_mib") for each in samples)
        yield Row(f"Growth of peak memory, {work}", *memory, "MiB", FLAT)


def rows(quick):
    for work, details in WORK.items():
        yield from compare(work, *details, 1 if quick else 3)
