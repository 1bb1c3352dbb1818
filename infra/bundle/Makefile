# Written by `joblane synth`. Change the router or infra/*.yaml, not this file.
# Checksum: baea6042f7c72fa7
# `sam build` runs this from the project's root. Lambda's code folder is read-only, so without
# bytecode that needs no timestamps every cold start would compile its imports again.

WHERE := -c 'import sys; print(sys.executable)' 2>/dev/null
PYTHON := $(shell PATH=".venv/bin:$$PATH" python3.13 $(WHERE) \
	|| PYENV_VERSION=3.13 python3.13 $(WHERE))
PACKAGES := $(patsubst %/__init__.py,%,$(wildcard src/*/__init__.py))
CODE := $(filter-out %/tests,$(sort $(wildcard src/*.py src/shop) $(PACKAGES)))
DEPENDENCIES := import tomllib; \
	text = open("pyproject.toml", encoding="utf-8-sig").read(); \
	print(*tomllib.loads(text).get("project", {}).get("dependencies", []), sep="\n")

build-%:
	@test -n "$(PYTHON)" || { echo "The build needs python3.13 on PATH." >&2; exit 1; }
	set -e; scratch=$$(mktemp -d); trap 'rm -r "$$scratch"' EXIT; \
	"$(PYTHON)" -m venv "$$scratch"; \
	list=requirements.txt; \
	test -f $$list || { list="$$scratch/list"; "$(PYTHON)" -c '$(DEPENDENCIES)' > "$$list"; }; \
	"$$scratch/bin/python" -m pip install --quiet --no-compile --target "$(ARTIFACTS_DIR)" \
		--only-binary :all: --platform manylinux2014_x86_64 --platform manylinux_2_28_x86_64 --platform manylinux_2_34_x86_64 \
		-r "$$list" $(addprefix -c ,$(wildcard constraints.txt))
	cp -R $(CODE) "$(ARTIFACTS_DIR)"
	@test -d "$(ARTIFACTS_DIR)/joblane" || { echo "Joblane is not a dependency." >&2; exit 1; }
	find "$(ARTIFACTS_DIR)" -name __pycache__ -prune -exec rm -r {} +
	-"$(PYTHON)" -m compileall -q -j0 --invalidation-mode unchecked-hash \
		-s "$(ARTIFACTS_DIR)" -p /var/task "$(ARTIFACTS_DIR)"
