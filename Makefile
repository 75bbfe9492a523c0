PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-all lab export docs serve bench

.venv/installed: settings.ini
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(INSTALL) ".[dev]"
	touch $@

demo: .venv/installed
	mkdir -p results/demo
	$(BIN)/papermill nbs/index.ipynb results/demo/tour.ipynb -p figure_dir results/demo/figures
	@echo "The executed tour is results/demo/tour.ipynb, and its figures are in results/demo/figures."

# One thread a test, because the tests themselves fill the cores.
test: SELECT = -m "not slow"
test test-all: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 8 --dist loadgroup $(SELECT)

lab: .venv/installed
	$(BIN)/jupyter lab nbs/index.ipynb --ServerApp.root_dir=.

export: .venv/installed
	$(BIN)/ruff format
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export

docs: .venv/installed
	$(BIN)/python docs/build_site.py

serve:
	$(PYTHON) -m http.server 8000 --bind 127.0.0.1 --directory _docs

bench: .venv/installed
	$(INSTALL) ".[dev,bench]"
	$(BIN)/python benchmarks/update_docs.py $(ONLY)
