PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST := $(VENV)/lowest
# What leans most on other libraries: every model, gene test, plot and command once, the files, and Dask.
LOWEST_TESTS := tests/cli tests/formats tests/core/test_blocks.py tests/core/test_storage.py \
	$(addprefix tests/io/test_,$(addsuffix .py,containers cytometry expression_tables foreign_files r_files saving_in_place writing)) \
	-k 'not stops_anywhere'

.PHONY: demo test lowest lint docs

demo: $(VENV)/.runtime
	$(BIN)/credtime demo

# Two workers with one thread each: BLAS threads beside them would only compete.
test: $(VENV)/.dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile

# Each dependency at the lowest version that pyproject.toml allows. Those have no builds for Python 3.13.
lowest: $(VENV)/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[cluster]'
	$(BIN)/uv pip install --quiet --python $(LOWEST) hypothesis loompy 'numpy-groupies<0.12' mudata pytest pytest-xdist
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMBA_CACHE_DIR=$(LOWEST)/kernels \
		$(LOWEST)/bin/python -m pytest -n 2 --dist loadfile $(LOWEST_TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npx --yes @biomejs/biome@2.6.12 ci --error-on-warnings

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "credtime needs Python 3.11 or newer: set PYTHON=")'
	$(PYTHON) -m venv $(VENV)

# An environment made by another tool may lack pip.
define install
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(BIN)/python -m ensurepip
	$(BIN)/python -m pip install --quiet --editable $(1)
	@touch $@
endef

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(call install,.)

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(call install,'.[dev]')
