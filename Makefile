PYTHON ?= python3
BIN = .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: install demo test e2e models lint lowest federation bench gpu

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	@$(BIN)/fpin compare --policy fpin-appraised fpin fedavg --seeds 0 --out runs/demo
	@$(BIN)/fpin report $$(ls -dt runs/demo/runs/fpin-appraised-* | head -n 1)

test: install
	$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal --ignore tests/e2e

# The end-to-end tests find these in Hugging Face's cache, and download nothing themselves.
models: install
	$(BIN)/python -m tests.e2e.models

e2e: models
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 10 tests/e2e

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The quick tests and the export, with each dependency at the lower bound that pyproject.toml gives.
lowest: models
	$(BIN)/uv venv --quiet --clear build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct \
		--requirement pyproject.toml --extra all
	$(BIN)/uv pip install --quiet --python build/lowest --editable '.[dev]'
	build/lowest/bin/pytest --quiet --numprocesses 2 --ignore tests/e2e tests mechanism
	build/lowest/bin/pytest --quiet tests/e2e/test_export.py

federation: install
	$(BIN)/python -m deploy.federation federation

bench: install
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

# It needs no data set and no model.
gpu: install
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no GPU.')"
	$(BIN)/pytest --quiet tests/fpin_core/learning/test_cuda.py
	$(BIN)/python -m benchmarks engines --device cuda --datasets digits random
