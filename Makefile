PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: install demo lint test test-quick

install: .venv/installed

# torch goes first and alone, so that a build that is already there, such as one for the CPU, is the one that stays.
.venv/installed: setup.cfg constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) torch==2.13.0
	$(PIP) --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/capsnet-monai brain demo/icbm152_t1.nii.gz --out out/demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest

test-quick: install
	$(BIN)/pytest -m 'not slow'
