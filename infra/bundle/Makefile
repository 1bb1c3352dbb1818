# Written by `joblane synth`. Change the router or infra/*.yaml, not this file.
# Checksum: e28db5c09eb4f107
# `sam build` runs this from the project's root.

SHARE := sh .joblane/share.sh "$$@" 2>/dev/null
FIND := PATH="$$PATH:$$(cat .joblane/commands 2>/dev/null || echo .venv/bin):.venv/bin"
BUILD := { $(FIND); command -v joblane >/dev/null && exec joblane build "$$@"; \
	echo "The build needs the joblane command on PATH." >&2; exit 1; }

build-DefaultFunction build-OrdersFunction:
	@set -- --runtime python3.13 --architecture x86_64 --code src --handler shop.jobs.handler "$$ARTIFACTS_DIR"; $(SHARE) || $(BUILD)
