PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
HOSTS := tests/hosts/real
PYTEST := $(BIN)/python -m pytest --numprocesses 4 --dist worksteal --quiet

# Tests and benchmarks start natsbus many times, and without bytecode each start would compile it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-hosts lint docs bench faults clean help

demo: $(BIN)/nats-server  ## Start your hub and watch two scripted agents talk
	$(BIN)/natsbus demo

test: $(VENV)/test.done $(BIN)/nats-server  ## The tests that need only Python
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/test.done $(BIN)/nats-server  ## The longer tests, which CI runs too
	$(PYTEST) -m slow $(ARGS)

# A host takes a whole core while it starts or draws, so these have fewer workers.
test-hosts: $(VENV)/test.done $(VENV)/framework.done $(BIN)/nats-server $(HOSTS)/node_modules/done  ## The real agent hosts, offline
	$(HOSTS)/sandbox $(PYTEST) --numprocesses 2 -p no:cacheprovider --timeout 600 $(HOSTS) $(ARGS)

lint: $(VENV)/lint.done  ## ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/base.done  ## Write the reference pages from the declarations
	$(BIN)/python scripts/write_reference.py

bench: $(VENV)/test.done $(BIN)/nats-server  ## Time natsbus beside its fastest peer
	benchmarks/run $(ARGS)

faults: $(VENV)/test.done $(BIN)/nats-server  ## The long fault run
	$(BIN)/python -m tests.faults $(ARGS)

clean:  ## Delete what make has installed
	rm -rf $(VENV) .servers $(HOSTS)/node_modules

help:  ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-11s %s\n", $$1, $$2 }' Makefile

$(VENV)/base.done: pyproject.toml constraints.txt
	@test -x $(BIN)/pip || $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "natsbus needs Python 3.11 or newer, and $(PYTHON) is not that. Name one: make PYTHON=python3.12" >&2; \
		exit 1; }
	@echo "Installing natsbus into $(VENV), which takes about half a minute"
	@test -x $(BIN)/pip || $(PYTHON) -m venv --clear $(VENV)
	@$(PIP) --editable .
	@touch $@

$(VENV)/%.done: $(VENV)/base.done
	@echo "Installing the $* tools"
	@$(PIP) --editable ".[$*]"
	@touch $@

# The packages' install scripts are left out, since they would start the hosts outside the sandbox.
$(HOSTS)/node_modules/done: $(HOSTS)/package.json
	@if command -v npm >/dev/null; then \
		echo "Installing the agent hosts, about 1.5 GB" && \
		npm install --prefix $(HOSTS) --ignore-scripts --no-package-lock --no-audit --no-fund && touch $@; \
	fi

$(BIN)/nats-server: | $(VENV)/base.done
	@echo "Getting a nats-server"
	@scripts/get-nats-server $@
