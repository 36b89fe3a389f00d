PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint wheel

demo: $(INSTALLED)
	$(BIN)/surgery demo

# BLAS threads of the two processes would spin against each other.
test: $(INSTALLED)-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(INSTALLED)-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# As a user gets it: built, installed in an empty environment, and run from another folder.
wheel: | $(BIN)/python
	@set -e; room=$$(mktemp -d); trap 'rm -rf "$$room"' EXIT; \
	mkdir "$$room/source" "$$room/elsewhere"; \
	cp -r pyproject.toml README.md surgery cli models "$$room/source"; \
	$(BIN)/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$$room" "$$room/source"; \
	$(PYTHON) -m venv "$$room/env"; \
	"$$room/env/bin/pip" install --quiet --disable-pip-version-check --no-compile "$$room"/*.whl; \
	cd "$$room/elsewhere"; "$$room/env/bin/surgery" demo; test -s surgery-demo/report.html

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(INSTALLED)-test: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test]'
	touch $@ $(INSTALLED)
