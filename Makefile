# The first Python 3.14 or later. The second pass, outside the clone, is for a pyenv that lacks the
# version in .python-version.
PYTHON ?= $(shell for directory in . /; do for name in python3 python3.14 python3.15; do \
	(cd $$directory && $$name -c 'import sys; assert sys.version_info >= (3, 14); print(sys.executable)') \
	2>/dev/null && exit; done; done)
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.with-product
	$(BIN)/streamminer demo

test: .venv/.with-test
	$(BIN)/pytest -q -rfEs -n 2

lint: .venv/.with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.with-bench
	$(BIN)/python -m tests.benchmarks

$(BIN)/python:
	"$(or $(PYTHON),$(error Python 3.14 or later is not on PATH: give its path with PYTHON=PATH))" -m venv .venv

.venv/.with-product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	@touch $@
