"""The command line. Commands import what they need when they run, so `--help` is quick."""

import sys
from importlib.util import find_spec


def main() -> None:
    if not all(map(find_spec, ("click", "rich", "watchfiles", "yaml"))):
        sys.exit("The joblane command needs the cli extra: install Joblane as joblane[cli].")
    from joblane.cli.commands import joblane

    joblane(prog_name="joblane")
