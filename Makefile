PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALLED = $(VENV)/installed

.PHONY: demo test slow regression faults lint install package clean

demo: $(INSTALLED)
	$(BIN)/cnp demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --dist loadfile

slow: $(INSTALLED)
	$(BIN)/pytest -m slow --numprocesses auto --dist loadfile

# 2,000 small random networks, 500 on each target, and 294 of real size.
regression: $(INSTALLED)
	$(BIN)/cnp verify --networks 500 --seed 1000 --target tests/tools/verify/targets/three.toml
	$(BIN)/cnp verify --networks 500 --seed 2000 --target tests/tools/verify/targets/one.toml
	$(BIN)/cnp verify --networks 500 --seed 3000 --target tests/tools/verify/targets/four.toml
	$(BIN)/cnp verify --networks 500 --seed 4000 --target tests/tools/verify/targets/eight.toml
	$(BIN)/cnp verify --real-size --networks 210
	$(BIN)/cnp verify --real-size --networks 84 --seed 210 --target tests/tools/verify/targets/three.toml

faults: $(INSTALLED)
	$(BIN)/python tests/faults/seed.py

lint: $(INSTALLED) package
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cd build/package && $(abspath $(BIN))/lint-imports --no-cache --no-logo "$(CURDIR)/pyproject.toml"

install: $(INSTALLED) package

# The package as a wheel lays it out, for the checkers, which cannot follow pyproject.toml's mapping.
package:
	rm -rf build/package
	mkdir -p build/package/cnp
	ln -s "$(CURDIR)"/cnp/* $(addprefix "$(CURDIR)"/,boards hdl microcode sim) build/package/cnp

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

clean:
	rm -rf .venv build dist *.egg-info .hypothesis .mypy_cache .pytest_cache .ruff_cache
