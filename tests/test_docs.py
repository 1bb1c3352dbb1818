"""A page's Python blocks run in order. A block that starts with `# path` is saved as that file."""

import re
import shlex
import sys
import textwrap

import click
import pytest

import joblane
from joblane.cli.commands import joblane as commands

from support.emulators import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^ *```(\w+)\n(.*?)^ *```$", page.read_text(), re.S | re.M)
    return [textwrap.dedent(text) for language, text in found if language in languages]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each([page for page in PAGES if blocks(page, "python")])
def test_the_examples_run(page, project):
    if page.name == "frameworks.md" and sys.version_info < (3, 12):
        pytest.skip("Django 6 needs Python 3.12")
    if page.name == "tutorial.md":
        project.cli("init", "hello")
        project.root /= "hello"
    files, script = [], []
    for block in blocks(page, "python", "yaml"):
        if named := re.match(r"# (\S+\.(py|yaml))\n", block):
            files.append(project.write(named[1], block).name)
        else:
            script.append(block)
    project.write("page.py", "\n".join(script))
    project.python("page.py")
    if any(name.startswith("test_") for name in files):
        project.python("-m", "pytest", "-q")
    if {"app.py", "jobs.py"} & set(files):
        project.cli("synth")
    if "worker.yaml" in files:
        with project.running("-m", "joblane", "worker", "--config", "worker.yaml"):
            project.logged("worker started")


@each(PAGES)
def test_commands_and_their_options_exist(page):
    for line in re.findall(r"\bjoblane ([a-z][^&#\n]*)", "".join(blocks(page, "sh"))):
        command, words = commands, shlex.split(line)
        while isinstance(command, click.Group):
            command = command.get_command(None, words.pop(0))
        known = {name for option in command.params for name in option.opts}
        assert {word for word in words if word.startswith("-")} <= known, line


@each(PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w/.]*)#?([\w-]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (path or page.name)).read_text(), re.M)
        assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings]


def test_the_reference_has_every_public_name_and_command():
    reference = (ROOT / "docs/reference.md").read_text()
    names = [*joblane.__all__, *(f"joblane {name}" for name in commands.list_commands(None))]
    assert [name for name in names if not re.search(rf"`{name}(?![\w-])", reference)] == []


def test_the_tests_that_close_the_traps_exist():
    source = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text())
    assert [name for name in named if f"def {name}(" not in source] == []
    assert len(named) >= 20
