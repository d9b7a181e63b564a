# `make demo` and `make test` need only Python 3.11+ and make: they install into .venv on first use.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TEST_EXTRAS := cpu,dev,notebook,dask
PYTEST_ARGS ?=

.PHONY: demo test lint snapshot stub notebooks setup clean

demo: $(VENV)/.demo
	@$(BIN)/kgen devices
	$(BIN)/python examples/demo.py

test: setup
	@$(BIN)/kgen devices
	$(BIN)/python -m pytest -n 2 --dist worksteal $(PYTEST_ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Records the planner's choices in tests/schedule/chosen_plans.txt.
snapshot: setup
	$(BIN)/python tests/schedule/plan_snapshot.py

# Lists the operators' parameters for type checkers, in kgen/ops/__init__.pyi.
stub: setup
	$(BIN)/python tests/ops/ops_stub.py

# Runs the notebooks and stores their outputs. One of them takes timings, so choose a quiet machine.
notebooks: setup
	$(BIN)/jupyter nbconvert --to notebook --execute --inplace --ExecutePreprocessor.record_timing=False \
		--ExecutePreprocessor.store_widget_state=False notebooks/*.ipynb

setup: $(VENV)/.test

clean:
	rm -rf $(VENV) build

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kgen needs Python 3.11+: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

# The extra `cpu` is Intel's OpenCL runtime where that has wheels, and empty elsewhere. If the machine then has no
# device, `kgen devices` stops the run and says what to install.
$(VENV)/.demo: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[cpu]' matplotlib
	@touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[$(TEST_EXTRAS)]'
	@touch $@ $(VENV)/.demo
