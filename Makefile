PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-all test-postgres lint golden

install: .venv/installed

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[test,lint]'
	touch $@

demo: install
	$(BIN)/hedgerow train --experiment=digits --model_dir=runs/digits

test: install
	$(BIN)/pytest --numprocesses=2 --dist=worksteal

test-all: install
	$(BIN)/pytest --numprocesses=2 --dist=worksteal -m ''

# Needs PostgreSQL's programs on the PATH. The server lives for this test only.
test-postgres: install
	tests/search/with_postgres.sh $(BIN)/pytest -m slow -k postgres tests/search

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites tests/golden and docs/keys.md after a key has been changed on purpose.
golden: install
	UPDATE_GOLDEN=1 $(BIN)/pytest -k golden
