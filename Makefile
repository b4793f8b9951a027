# docs/development.md describes each target. Pass options in ARGS: make test ARGS="tests/worker -x"
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt
SERVERS := $(BIN)/python -m deploy.local
TYPED := build/typed

.PHONY: demo test install up down lint style types chaos bench constraints
.NOTPARALLEL:

demo: .venv/has-package
	@exec $(SERVERS) demo $(ARGS)

test: install
	PATH="$$PATH:$$PWD/build/bin" $(BIN)/python -m pytest $(ARGS)

install: .venv/has-extras
	@$(SERVERS) install-for-tests

up down: | $(BIN)/uv
	@$(SERVERS) $@

lint: style types

style: | $(BIN)/mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy can't follow setuptools' package-dir, so it reads a tree of links laid out like the wheel.
types: | $(BIN)/mypy
	@mkdir -p $(TYPED)/churnwatch
	@find -L $(TYPED) -maxdepth 2 -type l -exec rm {} +
	@for path in churnwatch/*.py churnwatch/commands features stream training; do \
		ln -sfn ../../../$$path $(TYPED)/churnwatch/$${path##*/}; done
	@ln -sfn ../../deploy $(TYPED)/deploy
	cd $(TYPED) && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p churnwatch -p deploy

chaos: .venv/has-bench
	@$(SERVERS) install
	$(BIN)/python -m benchmarks.chaos $(ARGS)

bench: .venv/has-bench
	@$(SERVERS) install
	$(BIN)/python -m benchmarks.peers $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("churnwatch needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

$(BIN)/mypy: | $(BIN)/uv
	$(PIP) --editable '.[dev]'

.venv/has-package: pyproject.toml constraints.txt | $(BIN)/uv
	$(PIP) --editable .
	@touch $@

.venv/has-bench: pyproject.toml constraints.txt | $(BIN)/uv
	$(PIP) --editable '.[bench]'
	@touch $@

.venv/has-extras: pyproject.toml constraints.txt | $(BIN)/uv
	$(PIP) --editable . --requirements pyproject.toml --all-extras
	@touch $@ .venv/has-package .venv/has-bench

# Keeps the versions that are pinned already. To move them: make constraints ARGS=--upgrade
constraints: | $(BIN)/uv
	echo uv | $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate $(ARGS) \
		--all-extras pyproject.toml - --output-file constraints.txt
