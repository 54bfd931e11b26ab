PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
OTHER := .venv/other
NEWEST_PYTHON ?= python3.14
export SERVICES ?= $(CURDIR)/.services

.PHONY: install demo test test-slow coverage coverage-report system services neural lint bench image test-lowest test-newest lock

install: $(INSTALLED)

# Without compiled bytecode, importing Prefect takes five times as long. Where Python may write its own,
# it compiles only the modules that are used.
$(INSTALLED): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode) -r requirements.lock --editable .
	touch $@

demo: install
	$(BIN)/fairgate demo

# With MEASURE=1, `test` starts a measurement of coverage and `test-slow` adds to it.
test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow" $(if $(MEASURE),--cov --cov-report=)

# Runs on the public data sets, and the longer scenarios.
test-slow: install
	$(BIN)/pytest --numprocesses 2 --dist loadscope -m slow $(if $(MEASURE),--cov --cov-report= --cov-append)

coverage:
	$(MAKE) test MEASURE=1
	$(MAKE) test-slow MEASURE=1
	$(MAKE) coverage-report

coverage-report:
	$(BIN)/coverage report

# Real services on loopback, faults and installs. The servers come from conda-forge, through micromamba.
system: install services
	$(BIN)/pytest tests/system

services: $(SERVICES)/installed $(SERVICES)/npm/installed

$(SERVICES)/installed:
	micromamba create --quiet --yes --prefix "$(SERVICES)" --channel conda-forge \
		postgresql seaweedfs prometheus docker-compose
	touch $@

# An OpenID provider and an accessibility checker.
$(SERVICES)/npm/installed: $(SERVICES)/installed
	mkdir -p "$(@D)"
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$(@D)" oidc-provider@8.8.1 axe-core@4.14.1
	touch $@

# The optional neural models. Without this, their tests are skipped.
neural: install
	$(BIN)/python -m pip install --quiet $(if $(PYTHONDONTWRITEBYTECODE),,--no-compile) --constraint requirements.lock torch==2.13.0

bench: install
	$(BIN)/python -m benchmarks.scale

# Builds deploy/Dockerfile and runs the demo in it. Needs root, buildah and debootstrap.
image:
	sh deploy/check-image.sh

# The quick tests and the demo on the oldest versions that pyproject.toml allows, and on the newest Python.
test-lowest: install
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --extra production pyproject.toml -o .venv/lowest.txt
	$(call test_elsewhere,$(BIN)/python,.venv/lowest.txt)

test-newest: install
	$(call test_elsewhere,$(NEWEST_PYTHON),requirements.lock)

define test_elsewhere
	$(BIN)/uv venv --quiet --clear --python $(1) $(OTHER)
	$(BIN)/uv pip install --quiet --python $(OTHER) --compile-bytecode --constraint $(2) --editable '.[dev,production]'
	$(OTHER)/bin/pytest --numprocesses 2 --dist loadfile -m "not slow"
	$(OTHER)/bin/fairgate demo $(OTHER)/demo
endef

lint: neural
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --extra dev --extra production pyproject.toml -o requirements.lock
