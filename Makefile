.PHONY: demo test lint test-core test-embeddings stress serve compat bench bench-beam docs

# Beam and ONNX Runtime need the version in .python-version. The core is tested on a newer one too.
PYTHON_VERSION := $(shell cat .python-version)
CORE_PYTHON_VERSION := 3.15

# A pyenv shim runs only the selected version, so the second attempt selects it.
find_python = $(or $(shell for selected in "" $(1); do PYENV_VERSION=$$selected python$(1) \
	-c 'import sys; print(sys.executable)' 2>/dev/null && break; done),$(error \
	python$(1) is not on PATH. Install Python $(1), for example with `pyenv install $(1)` \
	or from python.org, or pass $(2)=/path/to/python$(1)))
PYTHON ?= $(call find_python,$(PYTHON_VERSION),PYTHON)
CORE_PYTHON ?= $(call find_python,$(CORE_PYTHON_VERSION),CORE_PYTHON)

# Each target has an environment of its own, with only what it needs.
INTERPRETER = $(PYTHON)
REQUIREMENTS = --editable .
.venv-core/ready: INTERPRETER = $(CORE_PYTHON)
.venv-core/ready: REQUIREMENTS = --editable . --group test-core
.venv-test/ready: REQUIREMENTS = --editable ".[beam,dask,onnx,plot,remote,service]" --group test
.venv-embeddings/ready: REQUIREMENTS = --editable ".[beam,dask,embeddings]" --group test-core
.venv-serve/ready: REQUIREMENTS = --editable ".[onnx,service]"
.venv-docs/ready: REQUIREMENTS = --editable ".[beam]" --group docs
.venv-bench/ready: REQUIREMENTS = --editable ".[beam,dask,onnx,plot]" --group bench
.venv-tft/ready: INTERPRETER = $(TFT_PYTHON)
.venv-tft/ready: REQUIREMENTS = apache-beam tensorflow-transform setuptools

# Compiling every installed module takes longer than the download. Python caches those it imports.
unexport PYTHONDONTWRITEBYTECODE

.venv-%/ready: pyproject.toml .python-version
	"$(INTERPRETER)" -m venv --clear .venv-$*
	.venv-$*/bin/python -m pip install --quiet --no-compile $(REQUIREMENTS)
	touch $@

demo: .venv-demo/ready
	.venv-demo/bin/python examples/search_then_serve.py

# Two workers share the cores, so OpenMP's idle threads must not spin.
test: export OMP_WAIT_POLICY = PASSIVE
test:
	$(MAKE) --no-print-directory --jobs=2 lint test-core
	.venv-test/bin/pytest -q -n 2

lint: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy

# Every transform, with no extra installed.
CORE_TESTS = skmltransform/transforms tests/artifact/test_released.py tests/columnar/test_tokens.py \
	tests/engines/test_batches.py tests/ops tests/stats tests/test_install.py \
	$(addprefix tests/transforms/test_,conformance.py derive.py raw.py times.py transforms.py)
test-core: .venv-core/ready
	.venv-core/bin/pytest -q -n 2 $(CORE_TESTS)

test-embeddings: .venv-embeddings/ready
	.venv-embeddings/bin/pytest -q tests/transforms/test_embeddings.py

stress: .venv-test/ready
	.venv-test/bin/python -m tests.stress

compat: .venv-test/ready .venv-core/ready
	.venv-test/bin/python -m tests.compat write artifacts/test
	.venv-core/bin/python -m tests.compat write artifacts/core
	.venv-core/bin/python -m tests.compat read artifacts/test
	.venv-test/bin/python -m tests.compat read artifacts/core

serve: .venv-serve/ready
	.venv-serve/bin/python examples/service/train.py artifacts/service
	MODEL_FOLDER=artifacts/service .venv-serve/bin/uvicorn examples.service.app:app --host 127.0.0.1

docs: .venv-docs/ready
	.venv-docs/bin/sphinx-build -q --fail-on-warning docs/reference build/reference
	@echo "Open build/reference/index.html"

bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks $(ARGS)

# The peer runs in its own process, on the newest Python that tensorflow-transform supports.
TFT_PYTHON ?= $(call find_python,3.13,TFT_PYTHON)
bench-beam: .venv-bench/ready .venv-tft/ready
	.venv-bench/bin/python -m benchmarks beam --beam-python .venv-tft/bin/python $(ARGS)
