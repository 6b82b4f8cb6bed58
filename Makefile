PYTHON ?= python3
BIN := .venv/bin
BENCH ?=
HISTORIES ?= 50
LOWEST_TESTS ?= tests/commands/test_examples.py tests/commands/test_watch.py

.PHONY: demo test test-slow test-all test-lowest test-newest lint docs bench soak

demo: .venv/installed
	$(BIN)/mrun jobs/pokemon.py
	$(BIN)/mrun show pokemon

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --dist loadgroup tests/unit tests/commands

# These need long histories, users' libraries, earlier releases, servers or real models.
test-slow: .venv/installed-dev
	$(BIN)/pytest -q -n auto --dist loadgroup tests/models tests/real tests/services

test-all: test test-slow

# uv takes the oldest release that pyproject.toml allows of each dependency.
test-lowest: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct \
		--requirements pyproject.toml --extra cluster --extra excel --extra graph --extra parquet --extra s3 --extra tables
	$(BIN)/uv pip install --quiet --python .venv/lowest --no-deps --compile-bytecode .
	TEST_VENV=.venv/lowest TEST_DATA= $(BIN)/pytest -q $(LOWEST_TESTS)

test-newest: .venv/installed-dev
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/newest -c conda-forge python
	$(BIN)/uv pip install --quiet --python .venv/newest/bin/python --compile-bytecode '.[tables]'
	TEST_VENV=.venv/newest TEST_DATA= $(BIN)/pytest -q tests/commands/test_examples.py tests/commands/test_own_processes.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Open site/index.html afterwards. A broken link or anchor fails the build.
docs: .venv/installed-docs
	$(BIN)/mkdocs build

# An editable install has no bytecode yet, unlike the wheel that users get.
bench: .venv/installed-dev
	$(BIN)/python -m compileall -q mr_cli
	$(BIN)/python -m benchmarks $(BENCH)

soak: .venv/installed-dev
	TEST_HISTORIES=$(HISTORIES) $(BIN)/pytest -q -n auto tests/models/test_histories.py tests/models/test_collect_model.py
	$(BIN)/python -m benchmarks soak

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

.venv/installed-docs: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[docs]'
	touch $@
