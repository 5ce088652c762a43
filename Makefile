PYTHON ?= python3
PIP = -m pip install --quiet --constraint constraints.txt $(PIP_FLAGS)
DEV = .venv-dev/bin

# The CPU and GPU builds of ONNX Runtime overwrite each other, so one must go before the other comes.
USE_GPU_RUNTIME = $(@D)/bin/python -m pip uninstall --quiet --yes onnxruntime onnxruntime-gpu \
	&& $(@D)/bin/python $(PIP) --requirement requirements-gpu.txt

.PHONY: run run-gpu test lint benchmark doors loadtest drill gpu-check constraints

# Serving needs no torch, so it has a small environment of its own.
run: .venv/installed
	.venv/bin/deadpan serve $(ARGS)

run-gpu: .venv-gpu/installed
	.venv-gpu/bin/deadpan serve --device cuda $(ARGS)

test: .venv-dev/installed
	$(DEV)/pytest $(ARGS)

lint: .venv-dev/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy

benchmark: .venv-dev/installed .venv-peers/installed
	$(DEV)/python -m loadtests.compare $(ARGS)

doors: .venv-dev/installed
	$(DEV)/python -m loadtests.doors $(ARGS)

loadtest: .venv-dev/installed
	$(DEV)/python -m loadtests.run $(ARGS)

drill: .venv-dev/installed
	$(DEV)/python -m loadtests.drills $(ARGS)

gpu-check: .venv-gpu-check/installed .venv-peers/installed
	.venv-gpu-check/bin/python -m loadtests.gpu_check $(ARGS)

# Pin what the development environment holds now. A local label such as +cpu fits one index only.
constraints:
	$(DEV)/python -m pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

.venv-dev/installed: EXTRAS = [dev]
.venv-gpu-check/installed: EXTRAS = [export,loadtest]
.venv-gpu/installed .venv-gpu-check/installed: requirements-gpu.txt

.venv/installed .venv-dev/installed .venv-gpu/installed .venv-gpu-check/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP) --editable '.$(EXTRAS)'
	$(if $(findstring gpu,$@),$(USE_GPU_RUNTIME))
	touch $@

.venv-peers/installed: loadtests/peers/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	touch $@
