PYTHON ?= python3
BIN := .venv/bin
# uv is only the installer. It needs the system's certificates where a proxy re-signs traffic.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt
# uv compiles nothing, so without cached bytecode every start would compile DSPy.
unexport PYTHONDONTWRITEBYTECODE
export UV_SYSTEM_CERTS ?= true
LLAMA_SERVER ?= $(or $(shell command -v llama-server),$(CURDIR)/.tools/bin/llama-server)
export LLAMA_SERVER

.PHONY: demo test test-postgres faults lint browser postgres

demo: .venv/installed
	$(BIN)/selfevolve run experiments/demo.yaml --out out/demo

test: lint browser postgres $(LLAMA_SERVER)
	$(BIN)/pytest -n 2 -m "not real_model"
	$(BIN)/pytest -m real_model

test-postgres: .venv/installed-dev browser postgres
	$(BIN)/pytest -n 2 -m "not real_model" --postgres

faults: .venv/installed-dev postgres
	$(BIN)/python -m benchmarks.faults

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[dev]'
	touch $@

# One test talks to a real llama-server. Without a conda client to fetch it, that test is skipped, except in CI.
CONDA := $(firstword $(foreach client,micromamba mamba conda,$(shell command -v $(client))))
$(CURDIR)/.tools/bin/llama-server:
	$(if $(CONDA),$(CONDA) create --yes --quiet --prefix $(CURDIR)/.tools --override-channels --channel conda-forge 'llama.cpp=*=cpu*')

# The web app's tests drive the system's Chromium. Where it cannot be installed, they are skipped, except in CI.
BROWSER := $(or $(CHROMIUM),$(firstword $(foreach name,chromium chromium-browser google-chrome,$(shell command -v $(name)))))
APT := $(if $(filter 0,$(shell id -u)),,sudo --non-interactive) apt-get --yes --quiet=2
browser:
	$(if $(BROWSER),,-$(APT) update && $(APT) install --no-install-recommends chromium fonts-dejavu-core)

# The archive's tests start a PostgreSQL server of their own, and are skipped likewise.
INITDB := $(or $(shell command -v initdb),$(wildcard /usr/lib/postgresql/*/bin/initdb))
postgres:
	$(if $(INITDB),,-$(APT) update && $(APT) install --no-install-recommends postgresql)
