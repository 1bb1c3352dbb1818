"""The command line."""

import sys
from importlib.util import find_spec

_NEEDS = ("click", "pathspec", "rich", "tomlkit", "uv", "watchfiles", "yaml")


def main() -> None:
    if not all(map(find_spec, _NEEDS)):
        sys.exit("The joblane command needs the cli extra. Install 'joblane[cli] @ WHEEL_OR_URL'.")
    from joblane.cli.commands import joblane

    joblane(prog_name="joblane")
