PYTHON ?= python3
PIP = -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint constraints

# Serving needs no torch, so it has a small environment of its own.
run: .venv/installed
	.venv/bin/deadpan serve $(ARGS)

test: .venv-dev/installed
	.venv-dev/bin/pytest $(ARGS)

lint: .venv-dev/installed
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) --editable .
	touch $@

.venv-dev/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-dev
	.venv-dev/bin/python $(PIP) --editable '.[dev]'
	touch $@

# Pin what the development environment holds now. A local label such as +cpu fits one index only.
constraints:
	.venv-dev/bin/python -m pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt
