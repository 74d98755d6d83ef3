PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-node check generate lock bench

# Only what the product needs.
.venv/run: requirements/run.txt pyproject.toml
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --requirement requirements/run.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

# Where no sandbox can work, the examples run as plain processes, and `run` says so.
demo: .venv/run
	@runtime=sandbox; $(BIN)/python -m framework_ctl.local.check_sandbox || \
		{ [ $$? = 3 ] || exit 1; runtime=host; echo "make demo: passing --runtime host"; }; \
	set -ex; \
	$(BIN)/framework-ctl run --runtime $$runtime examples/framework.yaml; \
	$(BIN)/framework-ctl run --runtime $$runtime examples/pipeline.yaml

.venv/dev: .venv/run requirements/dev.txt
	$(BIN)/pip install --quiet --requirement requirements/dev.txt
	touch $@

test: .venv/dev
	$(BIN)/pytest

# Needs root: it starts a kubelet and containerd, in namespaces of their own.
test-node: .venv/dev
	$(BIN)/python -m testbed.node

# The peers' programs are named by PEER_FRAMEWORKCONTROLLER, PEER_ARGO_CONTROLLER and PEER_ARGOEXEC.
bench: .venv/dev
	$(BIN)/python -m benchmarks

generate: .venv/dev
	$(BIN)/framework-ctl diagram > docs/statemachine.md
	$(BIN)/python -m framework_ctl.cli.crds crds
	$(BIN)/python -m framework_ctl.cli.reference > docs/configuration.md
	$(BIN)/python -m framework_ctl.cli.installing.chart deploy/chart
	$(BIN)/python tests/cli/kubernetes_types.py
	$(BIN)/python -m framework_ctl.cli.schemas schemas

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv.
lock:
	uv pip compile --quiet --universal --upgrade --python-version 3.15 --no-header --no-annotate \
		pyproject.toml -o requirements/run.txt
	uv pip compile --quiet --universal --upgrade --python-version 3.15 --no-header --no-annotate --extra dev \
		--constraint requirements/run.txt pyproject.toml -o requirements/dev.txt
