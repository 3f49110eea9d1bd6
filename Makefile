# Great Expectations installs on 3.14 only, so prefer it. A pyenv shim can exist and still fail.
PYTHON ?= $(shell python3.14 -c '' 2>/dev/null && echo python3.14 || echo python3)
BIN := .venv/bin

.PHONY: demo test setup

demo: .venv/.has-product
	$(BIN)/run-pipeline configs/sales.yaml

test: setup
	$(BIN)/python -m pytest -n 2 --dist loadgroup

setup: .venv/.has-tools

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.has-product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.has-tools: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.has-product
