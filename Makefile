PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data
# CUDA's libraries take gigabytes, so they come only where an NVIDIA driver answers.
EXTRAS ?= test,lint$(shell nvidia-smi -L >/dev/null 2>&1 && echo ,gpu)

.PHONY: install demo test test-all test-postgres check-gpu lint golden bench

install: .venv/installed

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	touch $@

demo: install
	$(BIN)/hedgerow train --experiment=digits --model_dir=runs/digits

test: install
	$(BIN)/pytest --numprocesses=2 --dist=worksteal

test-all: install .venv-targets/installed
	$(BIN)/pytest --numprocesses=2 --dist=worksteal -m ''

# The runtimes of `export --target`. MediaPipe's requirements clash with ours.
.venv-targets/installed: tests/export/requirements.txt
	$(PYTHON) -m venv .venv-targets
	.venv-targets/bin/python -m pip install --quiet --requirement $<
	touch $@

# Needs PostgreSQL's programs on the PATH. The server lives for this test only.
test-postgres: install
	tests/tuning/search/with_postgres.sh $(BIN)/pytest -m slow -k postgres tests/tuning/search

# For a machine with an NVIDIA GPU. It downloads no data or weights, and prints what it measures.
check-gpu: install
	$(BIN)/pytest --verbose --capture=no tests/distributed/check_gpu.py

# DATA is a folder that holds flowers, camvid, bccd and trash. benchmarks/README.md has the method.
bench: install .venv-peers/installed
	rm -rf build/bench
	$(BIN)/python -m benchmarks.commands build/bench $(DATA)/flowers $(DATA)/bccd $(DATA)/trash
	$(BIN)/python -m benchmarks.peers --data=$(DATA) --torch=.venv-peers/bin/python
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.audit.scaling
	$(BIN)/python -m benchmarks.predicting build/bench/bccd/export

.venv-peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites tests/golden and docs/reference/keys.md after a key has been changed on purpose.
golden: install
	UPDATE_GOLDEN=1 $(BIN)/pytest -k golden
