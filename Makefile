PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test slow docs lint quick wheel figures

demo: .venv/.run
	$(BIN)/tramjax train parity --inputs 6 --hidden 3 --seeds 100 --plot demo.png

test: .venv/.dev
	$(BIN)/python -m pytest -n 2 -q -m 'not slow'

# This runs with XLA's own settings, as in a user's program.
slow: .venv/.dev
	XLA_FLAGS= PATH=$(abspath $(BIN)):$$PATH $(BIN)/python -m pytest -n 2 -q -m slow

docs: .venv/.dev
	$(BIN)/sphinx-build -W -q docs build/site

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

quick: .venv/.dev
	$(BIN)/python -m experiments --quick
	PATH=$(abspath $(BIN)):$$PATH jupyter execute experiments/notebooks/*.ipynb

wheel: .venv/.dev
	rm -rf build/lib dist
	$(BIN)/python -m pip wheel -q --no-deps --wheel-dir dist .
	PYTHON=$(PYTHON) .ci/installed dist/*.whl

figures: .venv/.dev
	$(BIN)/python -m experiments

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev,docs]'
	touch $@ .venv/.run
