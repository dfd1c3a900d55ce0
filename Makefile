# uv finds or fetches the Python in .python-version. Without uv, any Python installs it into .uv.
ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
OWN_UV := $(if $(shell command -v uv 2> /dev/null),,.uv/.installed)
UV := $(if $(OWN_UV),.uv/$(SCRIPTS)/uv,uv)
BIN := .venv/$(SCRIPTS)
READY := .venv/.python-$(strip $(shell cat .python-version))
INSTALL := $(UV) pip install --python .venv --constraints constraints.txt --compile-bytecode

.PHONY: paper smoke test check constraints

paper smoke: .venv/.main
	$(BIN)/python -m benchmark run --suite $@

# The tests read their own files as UTF-8, which Windows does not assume.
test: export PYTHONUTF8 = 1
test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile

check: .venv/.main
	$(BIN)/python -m benchmark check

# Pin the latest release of every library, for all systems. The file names no index.
constraints: | $(OWN_UV)
	$(UV) pip compile pyproject.toml --extra dev --universal --upgrade --no-header --no-annotate \
		--quiet --output-file constraints.txt

# Run a suite and copy its report into results/, as in `make results/paper`.
results/%: .venv/.main FORCE
	$(BIN)/python -m benchmark run --suite $*
	rm -rf $@ && mkdir -p $@
	cd runs/$* && cp -r report.md report.html summary.json figures $(CURDIR)/$@
	gzip -n -c runs/$*/metrics.csv > $@/metrics.csv.gz

# From another folder, since here pyenv would insist on the very Python that may be missing.
.uv/.installed:
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/$(SCRIPTS)/python -m pip install --quiet uv
	touch $@

$(READY): | $(OWN_UV)
	$(UV) venv --quiet --clear --seed .venv
	touch $@

.venv/.main: $(READY) pyproject.toml constraints.txt | $(OWN_UV)
	@$(BIN)/python .ci/check_compiler.py
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.main | $(OWN_UV)
	$(INSTALL) --editable ".[dev]"
	touch $@

FORCE:
