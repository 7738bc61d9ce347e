PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# The real-stack tests mostly wait, so a few workers pay off even on two cores.
WORKERS ?= 3

.PHONY: demo test test-long test-node soak fuzz bench lint format generate pin

demo: $(INSTALLED)
	$(BIN)/remediator demo

test: lint
	$(BIN)/python -m tests.prefetch
	@# The tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE each would compile the source anew.
	$(BIN)/python -m compileall -q remediator
	$(BIN)/pytest -q -n $(WORKERS) --dist loadgroup --no-loadscope-reorder

test-long: $(INSTALLED)
	$(BIN)/pytest -q -m long

# Needs root. docs/lab.md says what it does.
test-node: $(INSTALLED)
	$(BIN)/python -m tests.vm $(ARGS)

# Both take options, as in: make soak ARGS="--seed 2 --nodes 100". ARGS=--help lists them.
soak: $(INSTALLED)
	$(BIN)/python -m tests.soak $(ARGS)

fuzz: $(INSTALLED)
	$(BIN)/pip install --quiet atheris==3.0.0
	$(BIN)/python -m tests.fuzz $(ARGS)

# About an hour, on an otherwise idle machine. docs/performance.md gives each part's own command.
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.cordon
	$(BIN)/python -m benchmarks.repair
	$(BIN)/python -m benchmarks.release
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.memory --nodes 1000 --pods 5000 --open 100 --ended 1000
	$(BIN)/python -m benchmarks.memory --nodes 10000 --open 1000 --ended 10000
	$(BIN)/python -m benchmarks.console
	$(BIN)/python -m benchmarks.analysis year
	$(BIN)/python -m benchmarks.analysis backtest

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

# Renders rules/, alertmanager/, the reference in docs/ and the generated parts of deploy/.
generate: $(INSTALLED)
	$(BIN)/python -m tests.generated

# Records the versions now in .venv.
pin: $(INSTALLED)
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing the Python dependencies into .venv"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[lab,dev]'
	touch $@
