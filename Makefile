PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: paper smoke test check

paper smoke: .venv/.main
	$(BIN)/python -m benchmark run --suite $@

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile

check: .venv/.main
	$(BIN)/python -m benchmark check

# Run a suite and copy its report into results/, as in `make results/paper`.
results/%: .venv/.main FORCE
	$(BIN)/python -m benchmark run --suite $*
	rm -rf $@ && mkdir -p $@
	cd runs/$* && cp -r report.md report.html summary.json figures $(CURDIR)/$@
	gzip -n -c runs/$*/metrics.csv > $@/metrics.csv.gz

.venv/.main: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.main
	$(INSTALL) --editable ".[dev]"
	touch $@

FORCE:
