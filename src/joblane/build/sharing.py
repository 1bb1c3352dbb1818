"""Giving a function the artefact that this `sam build` has already made for another.

The Makefile runs this file for every function. It imports only the standard library, because
starting the `joblane` command would cost more than the sharing does. SAM empties its build folder
first, so each run of it installs afresh.
"""

import hashlib
import json
import os
import sys


def record_name(arguments: list[str]) -> str:
    """Return the file, in `.joblane/`, that describes the last build with these arguments."""
    return f"build-{hashlib.sha256(repr(arguments).encode()).hexdigest()[:16]}.json"


def describe(artefact: str, inputs: list[str]) -> str:
    """Return the record of a build. A folder among the `inputs` shows what is added to it."""
    return json.dumps([artefact, {path: _changed(path) for path in (artefact, *inputs)}])


def share(record: str, output: str) -> str | None:
    """Fill `output` from the recorded artefact, if it is beside it and nothing has changed."""
    try:
        twin, inputs = json.loads(record)
    except ValueError:
        return None
    beside = os.path.dirname(twin) == os.path.dirname(output) and twin != output
    if not beside or any(_changed(path) != then for path, then in inputs.items()):
        return None
    link(twin, names_in(twin), output)
    return f"Shared the build of {os.path.basename(twin)}."


def names_in(folder: str) -> list[str]:
    start = len(folder) + 1
    return [f"{parent}/{name}"[start:] for parent, _, names in os.walk(folder) for name in names]


def link(folder: str, names: list[str], output: str) -> None:
    for parent in sorted({name.rpartition("/")[0] for name in names}):
        os.makedirs(f"{output}/{parent}", exist_ok=True)
    for name in names:
        try:
            os.link(f"{folder}/{name}", f"{output}/{name}")
        except OSError:  # Some shared folders have no links.
            import shutil

            shutil.copy(f"{folder}/{name}", f"{output}/{name}")


def _changed(path: str) -> int | None:
    return os.stat(path).st_ctime_ns if os.path.exists(path) else None


if __name__ == "__main__":
    *given, destination = sys.argv[1:]
    with open(f".joblane/{record_name(given)}") as file:
        said = not os.listdir(destination) and share(file.read(), os.path.realpath(destination))
    if not said:
        sys.exit(1)
    print(said)
