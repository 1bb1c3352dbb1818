PYTHON ?= python3
BIN := .venv/bin
DEMO := JOBLANE_LOCAL=.joblane/demo.db $(BIN)/joblane

.PHONY: demo test lint test-deployed bench

demo: .venv/cli
	@rm -f .joblane/demo.db*
	$(DEMO) enqueue SendWelcomeEmail --data '{"to": "ada@example.com", "name": "Ada"}'
	$(DEMO) enqueue SendWelcomeEmail --data '{"to": "grace@slow.example"}'
	$(DEMO) enqueue SendWelcomeEmail --data '{"to": "spam@blocked.example"}'
	$(DEMO) enqueue UpdateOrder --group A1 --data '{"change": {"order_id": "A1", "status": "paid", "total": "9.50"}}'
	$(DEMO) dev --until-idle --no-tracebacks

test: .venv/dev
	$(BIN)/pytest -q -n 3

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/joblane synth --check

test-deployed: .venv/dev .tools/sam .tools/ministack .tools/lint .tools/runtime
	$(BIN)/pytest -q -n 3 --dist loadfile -m deployed

bench: .venv/dev .tools/sam .tools/ministack .tools/peers
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt uv

.venv/cli: $(BIN)/uv pyproject.toml constraints.txt
	$(BIN)/uv pip install -q -p .venv -c constraints.txt -e '.[cli]'
	@touch $@

.venv/dev: .venv/cli
	$(BIN)/uv pip install -q -p .venv -c constraints.txt --group dev
	@touch $@

# These tools pin different botocores, so each has its own environment, on the template's Python.
TOOL_sam := aws-sam-cli==1.170.0
TOOL_ministack := ministack==1.5.33 aws-sam-translator boto3
TOOL_lint := cfn-lint==1.64.0 aws-sam-translator==1.115.0
TOOL_runtime := awslambdaric==4.2.3
TOOL_peers := -r benchmarks/peers.txt

.tools/peers: benchmarks/peers.txt

.tools/%: | $(BIN)/uv
	PYENV_VERSION=3.13 $(BIN)/uv venv -q --clear -p 3.13 $@
	$(BIN)/uv pip install -q --compile-bytecode -p $@ $(TOOL_$*) || { rm -r $@; exit 1; }
