VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
VENV := .venv/python-$(VERSION)
READY := .venv/ready

.PHONY: setup run test test-long lint keys

setup: $(READY)

# Made anew when the Python changes, since an environment cannot move to another.
$(VENV):
	$(if $(filter $(VERSION).%,$(shell $(PYTHON) -V 2>/dev/null)),,$(error GridIDS needs Python $(VERSION): get it with `uv python install $(VERSION)` or from python.org, or name yours with `make PYTHON=PATH`))
	$(PYTHON) -m venv --clear .venv
	@touch $@

$(READY): $(VENV) pyproject.toml constraints.txt
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@# A bare `flwr run` starts Flower before any code of ours, so only the environment can silence it.
	@$(BIN)/python -c 'from gridids_flwr.process import OFFLINE; print(*(f"export {k}={v}" for k, v in OFFLINE.items()), sep="\n")' >> $(BIN)/activate
	@touch $@

run: $(READY)
	$(BIN)/gridids run demo

test: $(READY)
	$(BIN)/python -m pytest

test-long: $(READY)
	$(BIN)/python -m pytest -m long

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

keys: $(READY)
	$(BIN)/python -m simulations.keys_table
