# Written by `joblane synth`. Change the router or infra/*.yaml, not this file.
# Checksum: 55fa93c24d646fd9
# `sam build` runs this from the project's root.

FIND := PATH="$$PATH:$$(cat .joblane/commands 2>/dev/null || echo .venv/bin):.venv/bin"
BUILD := export $(FIND); command -v joblane >/dev/null \
	|| { echo "The build needs the joblane command on PATH." >&2; exit 1; }; \
	joblane build

build-DefaultFunction build-OrdersFunction:
	@$(BUILD) --runtime python3.13 --architecture x86_64 --code src --handler shop.jobs.handler "$$ARTIFACTS_DIR"
