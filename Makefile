# Every target makes its own environment in .venv. It needs Python 3.11 or later and a C compiler.
PYTHON ?= python3
PAIRS ?= ../shared/corpus/pairs
BIN := .venv/bin
NATIVE := $(shell find blobtool device_agent firmware -name '*.[ch]')

# Recipes read these from the environment, so that any file name survives the shell.
export OLD NEW PAIRS

.PHONY: demo test lint bench clean

demo: .venv/runtimes
	@$(BIN)/python examples/demo.py $${OLD:+--old "$$OLD"} $${NEW:+--new "$$NEW"}

test: .venv/dev.installed
	$(BIN)/pytest -n auto --dist worksteal $(if $(ALL),,-m 'not long')

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench.installed
	$(BIN)/python -m benchmarks.patch_sizes "$$PAIRS"
	$(BIN)/python -m benchmarks.ethos_u
	$(BIN)/python -m benchmarks.formats

clean:
	rm -rf .venv build dist

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

# The demo uses whichever runtimes have a build for this platform and this Python.
.venv/runtimes: .venv/plot.installed
	@for runtime in tflite-micro onert ai-edge-litert; do \
		$(BIN)/uv pip install --quiet --only-binary :all: --python $(BIN)/python $$runtime \
			2>/dev/null || echo "Going on without $$runtime, which does not install here."; \
	done
	@touch $@

.PRECIOUS: .venv/%.installed
.venv/%.installed: pyproject.toml setup.py $(NATIVE) | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--reinstall-package blobtool -e '.[$*]'
	@touch $@
