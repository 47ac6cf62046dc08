BIN := .venv/bin
INSTALLED := .venv/.installed
HELIOGRAPH_HOME ?= .demo
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: help install demo test unit lint tools test-long test-floors chaos differential fuzz bench constraints java

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/  make \1|\2/p' Makefile | awk -F'|' '{printf "%-20s %s\n", $$1, $$2}'

install: $(INSTALLED) ## Install everything into .venv

demo: java $(INSTALLED) ## Start the platform and send sample traffic; ARGS=--exit stops by itself
	@$(BIN)/heliograph --home "$(HELIOGRAPH_HOME)" demo $(ARGS)

test: lint tools ## Linter, type checker and tests
	$(BIN)/pytest -m "not long" -n 2 --dist loadgroup $(ARGS)

unit: $(INSTALLED) ## Only the tests that need no service
	$(BIN)/pytest tests/unit -m "not simulation" -n 2 --dist loadfile $(ARGS)

lint: $(INSTALLED) ## Linter, type checker and import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test-long: tools ## The slow tests: whole deployments, and broken nodes
	@sh scripts/install-jasmin
	$(BIN)/pytest -m long $(ARGS)

test-floors: $(INSTALLED) ## The unit tests, on the lowest version of each dependency that we declare
	sh scripts/test-floors $(ARGS)

chaos: tools ## Faults under load; ARGS names some of them
	$(BIN)/python -m tests.chaos $(ARGS)

differential: tools ## Kannel and Heliograph get the same traffic; CASES and SEED choose it
	CASES=$${CASES:-5000} $(BIN)/pytest tests/integration/flow/test_kannel.py -k agree --timeout 1800 $(ARGS)

fuzz: $(INSTALLED) ## Coverage-guided fuzzing of the parsers; ARGS names some of them, or --seconds N
	@$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt -e '.[fuzz]'
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: tools ## Kannel and Heliograph in turn; ARGS names some of the measures
	$(BIN)/python -m benchmarks $(ARGS)

constraints: $(INSTALLED) ## Pin the newest versions that pyproject.toml allows
	$(BIN)/uv pip compile --quiet --all-extras --no-header --no-annotate --python-version 3.11 pyproject.toml >constraints.new
	mv constraints.new constraints.txt

tools: java $(INSTALLED)
	@sh scripts/install-test-tools

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])' || { \
	  echo 'Java 17 or later is needed: `apt install openjdk-17-jre-headless`, or `brew install openjdk@17`.' >&2; exit 1; }

$(INSTALLED): pyproject.toml constraints.txt
	@sh scripts/create-venv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt -e '.[all,dev]'
	@$(BIN)/python -m compileall -q gateway spark_apps plugins
	@touch $@
