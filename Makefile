PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
LIGHT := $(abspath $(VENV))/light
LOWEST := $(abspath $(VENV))/lowest
# Between them these run the README and call every library.
SMOKE := tests/test_docs.py::test_documented_commands_run[README.md] tests/predictors/test_contract.py \
	tests/agents/test_detr.py tests/agents/test_yolo.py tests/live/test_server.py tests/reporting/test_wandb.py \
	tests/sources/test_bag.py tests/sources/test_video.py tests/teleop

.PHONY: demo test test-light test-lowest lint

demo: $(VENV)/.installed
	$(BIN)/python evaluate.py

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

# The vehicle's install, made afresh as a user would.
test-light: $(VENV)/.installed-dev
	rm -rf vehicle/build
	$(PYTHON) -m venv --clear $(LIGHT)
	$(LIGHT)/bin/python -m pip install ./vehicle
	GENPD_TEST_VEHICLE=$(LIGHT) $(BIN)/python -m pytest -q tests/test_light_install.py

# The lowest version of each library that pyproject.toml allows. Some have wheels only up to Python 3.12.
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/python -m pytest -q -n 2 --dist loadfile $(SMOKE)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@ $(VENV)/.installed

$(LOWEST)/.installed: $(VENV)/.installed-dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install -q --no-cache --python $(LOWEST) --resolution lowest-direct -e .
	$(BIN)/uv pip install -q --no-cache --python $(LOWEST) hypothesis playwright pytest pytest-xdist
	touch $@
