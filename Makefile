PYTHON ?= python3
# A CPU build where pip can see one; otherwise `make test TORCH=...` names another.
TORCH ?= torch==2.13.0
BIN := .venv/bin
export OMP_NUM_THREADS ?= 1

.PHONY: demo test bench lint

demo: .venv/.core
	$(BIN)/pomg demo

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile --durations 15

bench: .venv/.core
	$(BIN)/pip install -q -e '.[bench]'
	$(BIN)/python benchmarks/speed.py --write docs/speed.md

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q '$(TORCH)'
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
