PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint schemas

demo: .venv/.product
	$(BIN)/octfluid demo

test: .venv/.tests
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: .venv/.tests node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npx --no-install eslint --max-warnings 0
	npx --no-install prettier --check "src/**/*.js"

schemas: .venv/.product
	$(BIN)/python -m octfluid.store.schema docs/schemas

.venv/.product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.tests: .venv/.product
	$(BIN)/pip install --quiet torch==2.13.0 --editable ".[test]"
	touch $@

node_modules/.installed: package.json
	npm install --no-audit --no-fund --loglevel error
	touch $@
