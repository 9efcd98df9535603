PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

# onnxruntime would otherwise report usage over the network.
export ORT_DISABLE_TELEMETRY = 1

.PHONY: lab test test-torch with-torch demo lint bench clean

lab: $(VENV)/.has-lab
	$(BIN)/graphkit lab notebooks/tour.ipynb

PYTEST = $(BIN)/python -m pytest --nbval --nbval-current-env -n 2 --dist loadscope -q

test: $(VENV)/.has-dev
	$(PYTEST) $(ARGS)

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
	rm -rf $(VENV) $(VENV)-torch node_modules build dist

# Only lint needs Node.
node_modules/.package-lock.json: package.json package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# Installs graphkit with the extra that the name ends in.
$(VENV)/.has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
