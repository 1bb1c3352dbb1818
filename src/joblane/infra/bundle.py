"""The Makefile with which `sam build` makes the functions' code."""

from __future__ import annotations

import re

from joblane.declarations.errors import DeclarationError

_MAKEFILE = """\
# `sam build` runs this from the project's root. Lambda's code folder is read-only, so without
# bytecode that needs no timestamps every cold start would compile its imports again.

WHERE := -c 'import sys; print(sys.executable)' 2>/dev/null
PYTHON := $(shell PATH=".venv/bin:$$PATH" {runtime} $(WHERE) \\
	|| PYENV_VERSION={version} {runtime} $(WHERE))
PACKAGES := $(patsubst %/__init__.py,%,$(wildcard {source}/*/__init__.py))
CODE := $(filter-out %/tests,$(sort $(wildcard {source}/*.py {source}/{package}) $(PACKAGES)))
DEPENDENCIES := import tomllib; \\
	text = open("pyproject.toml", encoding="utf-8-sig").read(); \\
	print(*tomllib.loads(text).get("project", {{}}).get("dependencies", []), sep="\\n")

build-%:
	@test -n "$(PYTHON)" || {{ echo "The build needs {runtime} on PATH." >&2; exit 1; }}
	set -e; scratch=$$(mktemp -d); trap 'rm -r "$$scratch"' EXIT; \\
	"$(PYTHON)" -m venv "$$scratch"; \\
	list=requirements.txt; \\
	test -f $$list || {{ list="$$scratch/list"; "$(PYTHON)" -c '$(DEPENDENCIES)' > "$$list"; }}; \\
	"$$scratch/bin/python" -m pip install --quiet --no-compile --target "$(ARTIFACTS_DIR)" \\
		--only-binary :all: {platforms} \\
		-r "$$list" $(addprefix -c ,$(wildcard constraints.txt))
	cp -R $(CODE) "$(ARTIFACTS_DIR)"
	@test -d "$(ARTIFACTS_DIR)/joblane" || {{ echo "Joblane is not a dependency." >&2; exit 1; }}
	find "$(ARTIFACTS_DIR)" -name __pycache__ -prune -exec rm -r {{}} +
	-"$(PYTHON)" -m compileall -q -j0 --invalidation-mode unchecked-hash \\
		-s "$(ARTIFACTS_DIR)" -p /var/task "$(ARTIFACTS_DIR)"
"""
_MACHINES = {"x86_64": "x86_64", "arm64": "aarch64"}


def makefile(runtime: object, architecture: object, source: str, package: str) -> str:
    match = re.fullmatch(r"python(3\.(1[1-9]))", str(runtime))
    if not match:
        raise DeclarationError(f"The runtime must be python3.11 or later, not {runtime!r}.")
    if str(architecture) not in _MACHINES:
        raise DeclarationError(f"The architecture must be x86_64 or arm64, not {architecture!r}.")
    if not re.fullmatch(r"[\w./-]+", source):
        raise DeclarationError(f"make cannot take the folder {source!r}; use a plainer name.")
    # Runtimes before 3.12 are on Amazon Linux 2, whose glibc is 2.26.
    tags = ["manylinux2014", *(["manylinux_2_28", "manylinux_2_34"] * (int(match[2]) > 11))]
    platforms = " ".join(f"--platform {tag}_{_MACHINES[str(architecture)]}" for tag in tags)
    return _MAKEFILE.format(
        runtime=runtime, version=match[1], source=source, package=package, platforms=platforms
    )
