PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check -c constraints.txt
INSTALL := $(BIN)/python $(PIP_INSTALL)
install_tron = PIP_CONSTRAINT=constraints.txt $(1)/bin/counterfoil chains install-tron
EXTRAS ?= $(shell sed -n 's/^ARG EXTRAS=//p' Dockerfile)

.PHONY: run test test-slow failover pooling faults fuzz lint constraints audit sbom

run: .venv/.installed
	exec $(BIN)/counterfoil serve --demo

# The tests start hundreds of processes, which may not be allowed to keep their own bytecode.
test: .venv/.installed-dev
	$(BIN)/python -m compileall -q counterfoil
	$(BIN)/pytest -n 3 --dist worksteal -m "not slow"

test-slow: .venv/.installed-dev
	$(BIN)/python -m compileall -q counterfoil
	$(BIN)/pytest -n 3 --dist worksteal -m slow

# Longer, or with other input: make fuzz FUZZ_EXAMPLES=50 FUZZ_SEED=2
fuzz: .venv/.installed-dev
	$(INSTALL) -e '.[fuzz]'
	$(BIN)/pytest -q -s --tb=short tests/fuzz.py

faults: .venv/.installed-dev
	$(BIN)/python -m tests.faults --seed $(or $(SEED),1) --count $(or $(COUNT),1000)

failover: .venv/.installed-dev
	$(BIN)/pytest -q tests/failover.py

# Needs PgBouncer.
pooling: .venv/.installed-dev
	$(BIN)/pytest -q tests/pooling.py

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

audit: .venv/.installed-audit
	$(BIN)/python deploy/audit.py --strict --no-deps --disable-pip -r constraints.txt $(AUDIT_FLAGS)

# It describes a fresh install like the image's, without the tools that are in .venv.
sbom: .venv/.installed-audit
	$(BIN)/python -m venv --clear .venv/shipped
	.venv/shipped/bin/python $(PIP_INSTALL) '.[$(EXTRAS)]'
	$(call install_tron,.venv/shipped)
	mkdir -p dist
	$(BIN)/cyclonedx-py environment .venv/shipped --pyproject pyproject.toml \
		--output-reproducible -o dist/sbom.cdx.json

# Keeps the pins that still fit. To move them all: make constraints UPGRADE=--upgrade
constraints: | $(BIN)/pip
	$(INSTALL) uv
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --all-extras --python-version 3.15 \
		--no-annotate --custom-compile-command 'make constraints' -o constraints.txt $(UPGRADE)

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[dev]' -e examples/gift_cards
	$(call install_tron,.venv)
	@touch .venv/.installed $@

.venv/.installed-audit: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[audit]'
	@touch .venv/.installed $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || { \
		echo "Counterfoil needs Python 3.15 or newer. Name one like this: make PYTHON=python3.15" >&2; \
		exit 1; }
	$(PYTHON) -m venv .venv
