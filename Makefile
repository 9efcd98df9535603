PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

# onnxruntime would otherwise report usage over the network.
export ORT_DISABLE_TELEMETRY = 1

.PHONY: lab test test-lowest test-newest test-core test-torch with-torch demo lint bench clean

lab: $(VENV)/.has-lab
	$(BIN)/graphkit lab notebooks/tour.ipynb

PYTEST = $(BIN)/python -m pytest --nbval --nbval-current-env -n 2 --dist loadscope -q

test: $(VENV)/.has-dev
	$(PYTEST) $(ARGS)

# What depends most on the libraries and on Python, and needs no browser.
CORE = $(addprefix tests/,test_cli.py test_libraries.py test_public_api.py infer runs runtime draw/test_picture.py \
	formats/test_detection.py formats/test_onnx_files.py formats/test_saving.py formats/test_sources.py \
	netdef/test_loading.py reducing/test_reduce.py verification/test_verdicts.py verification/test_verification.py \
	repairs/kernel_limits repairs/simplify repairs/test_kernels.py repairs/versions/test_model_versions.py)
UV = $(BIN)/python -m uv
NEWEST_PYTHON ?= python3.14

test-lowest: $(VENV)/.has-dev
	$(UV) venv --quiet --clear --python $(BIN)/python $(VENV)-lowest
	$(BIN)/python -m tests.bounds > $(VENV)-lowest/bounds.txt
	$(UV) pip install --quiet --python $(VENV)-lowest --constraint $(VENV)-lowest/bounds.txt --editable ".[test,lab]"
	$(VENV)-lowest/$(notdir $(BIN))/python -m tests.bounds --check lab openvino
	$(MAKE) VENV=$(VENV)-lowest test-core

test-newest: $(VENV)/.has-dev
	$(UV) venv --quiet --clear --python $(NEWEST_PYTHON) $(VENV)-newest
	$(UV) pip install --quiet --python $(VENV)-newest --editable ".[test,lab]"
	$(MAKE) VENV=$(VENV)-newest test-core

test-core:
	$(BIN)/python -m pytest -n 2 --dist loadscope -q $(or $(ARGS),$(CORE))

test-torch:
	$(MAKE) VENV=$(VENV)-torch with-torch

with-torch: $(VENV)/.has-dev-torch
	$(PYTEST) tests/pytorch notebooks/pytorch.ipynb $(ARGS)

demo: $(VENV)/.has-lab
	@$(BIN)/python -m graphkit.examples

lint: $(VENV)/.has-dev node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) $(VENV)-torch $(VENV)-lowest $(VENV)-newest node_modules build dist

# Only lint needs Node.
node_modules/.package-lock.json: package.json package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# Installs graphkit with the extra that the name ends in.
$(VENV)/.has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
