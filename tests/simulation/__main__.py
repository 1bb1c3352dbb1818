import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from simulation.world import World

JOBS_IN_A_WORLD = 1000


def simulate(seed):
    world = World(seed).run(JOBS_IN_A_WORLD)
    return world.counts, [f"seed {seed}, {each}" for each in world.broken]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--jobs", type=int, default=100_000)
    began, counts, broken = time.monotonic(), Counter(), []
    with ProcessPoolExecutor() as pool:
        for some, more in pool.map(simulate, range(parser.parse_args().jobs // JOBS_IN_A_WORLD)):
            counts += some
            broken += more
    print(*(f"{name}: {count:,}" for name, count in counts.most_common()), *broken[:20], sep="\n")
    print(f"{len(broken)} guarantees broken, in {time.monotonic() - began:.0f} s")
    sys.exit(bool(broken))
