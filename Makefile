PYTHON ?= python3
BIN := .venv/bin
BENCH ?=

.PHONY: demo test lint bench soak

demo: .venv/installed
	$(BIN)/mrun jobs/pokemon.py
	$(BIN)/mrun show pokemon

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# An editable install has no bytecode yet, unlike the wheel that users get.
bench: .venv/installed-dev
	$(BIN)/python -m compileall -q mr_cli
	$(BIN)/python -m benchmarks $(BENCH)

soak: .venv/installed-dev
	$(BIN)/python -m benchmarks soak

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
