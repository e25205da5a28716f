PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: install demo jsrt lint test test-quick

install: .venv/installed

# torch goes first and alone, so that a build that is already there, such as one for the CPU, is the one that stays.
.venv/installed: setup.cfg constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) torch==2.13.0
	$(PIP) --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/capsnet-monai brain demo/icbm152_t1.nii.gz --out out/demo

# Bonheur et al.'s experiment: train on each fold and score the other. OVERLAY picks another row of their table.
JSRT_OUT ?= runs/jsrt$(if $(OVERLAY),_$(OVERLAY))
jsrt: install
	$(if $(DATA),,$(error Give the folder with JSRT and SCR: make jsrt DATA=FOLDER))
	set -e; for fold in 1 2; do \
		$(BIN)/capsnet-monai train chest --data "$(DATA)" --training-fold $$fold --out "$(JSRT_OUT)/fold$$fold" \
			--overlay paper $(if $(OVERLAY),--overlay $(OVERLAY)) $(if $(STEPS),--max-steps $(STEPS)); \
		$(BIN)/capsnet-monai evaluate chest --data "$(DATA)" --training-fold $$fold \
			--weights "$(JSRT_OUT)/fold$$fold/model.pt" --out "$(JSRT_OUT)/fold$$fold/scores"; \
	done

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest

test-quick: install
	$(BIN)/pytest -m 'not slow'
