PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DOCS_READY := .venv/.docs-ready

.PHONY: run test quick lint docs figures bench kill-test calibrate wheel-check install

run: $(READY)
	$(BIN)/python -m mtlsim.run sweep=n_grid $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest -q -rfEs -n 2 --dist worksteal $(ARGS)

quick: $(READY)
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m "not slow" $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(DOCS_READY)
	rm -rf build/docs docs/api docs/gallery examples/results
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs $(ARGS)
	@echo "Open build/docs/index.html"

figures: $(READY)
	$(BIN)/python experiments/publish.py $(ARGS)

bench: $(READY)
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	$(BIN)/python -m benchmarks $(ARGS)

calibrate: $(READY)
	$(BIN)/python -m calibration $(ARGS)

kill-test: $(READY)
	$(BIN)/python tests/kill.py $(ARGS)

wheel-check: $(READY)
	bash .ci/check-install $(BIN)/python

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

$(DOCS_READY): $(READY)
	$(BIN)/python -m pip install --quiet --editable ".[docs]"
	touch $@
