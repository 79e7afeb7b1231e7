# Every target does its own set-up, in .venv.
PYTHON ?= python3
VENV ?= .venv
TORCH ?= 2.13.0
TORCH_NPU ?= $(TORCH)
PYTEST_ARGS ?= -n 2 --dist worksteal

BIN := $(abspath $(VENV))/bin
# Most modules of torch and transformers are never imported, and compiling them all takes a minute.
PIP_INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check
# So each must be kept once it is compiled. Many container images forbid that, and every process of the tests
# would then take several times as long to start.
unexport PYTHONDONTWRITEBYTECODE
# On an Ascend host, torch and torch_npu have to match CANN, so .venv borrows the installed pair.
ASCEND_SITE := $(shell $(PYTHON) -c "import importlib.util as u, pathlib; \
	s = u.find_spec('torch_npu'); print(pathlib.Path(s.origin).parents[1] if s else '')")
PACKAGE_FILES = CMakeLists.txt setup.py pyproject.toml $(wildcard *.md) cmake csrc ascend_kernels python
CXX_FILES = $(shell find ascend_kernels benchmarks csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.asc')

.PHONY: demo test bench census host-cost cost-model lint sanitize build clean

demo: build
	$(BIN)/python examples/train_language_model.py

# Spinning OpenMP threads make test processes that share cores ten times slower.
test sanitize: export OMP_WAIT_POLICY ?= passive

test: build $(VENV)/has-test $(VENV)/has-torch-npu-$(TORCH_NPU)
	PATH="$(BIN):$$PATH" $(BIN)/python -m pytest $(PYTEST_ARGS)

bench: build $(VENV)/has-bench
	$(BIN)/python benchmarks/run.py $(BENCH_ARGS)

census: build $(VENV)/has-test $(VENV)/has-torch-npu-$(TORCH_NPU)
	$(BIN)/python benchmarks/census.py $(CENSUS_ARGS)
	$(if $(CENSUS_ARGS),,$(BIN)/python benchmarks/qlora.py)

host-cost: build $(VENV)/has-test $(VENV)/has-torch-npu-$(TORCH_NPU)
	$(BIN)/python benchmarks/host_cost.py $(HOST_COST_ARGS)

cost-model: build
	PYTHONPATH=tests $(BIN)/python -m simulator.cost_model_check

lint: $(VENV)/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

# Builds a second copy of the package. libstdc++ is preloaded so that ASan can intercept exceptions.
sanitize: $(VENV)/has-test
	mkdir -p build/sanitize && cd build/sanitize && rm -rf $(PACKAGE_FILES)
	cp -Rp $(PACKAGE_FILES) build/sanitize
	cd build/sanitize && rm -f python/ascend_kernels/*.so && \
		ASCEND_KERNELS_BUILD=cpu CMAKE_ARGS=-DAK_SANITIZE=ON $(BIN)/python setup.py -q build_ext --inplace
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 PYTHONPATH=$(abspath build/sanitize/python) \
		$(BIN)/python -m pytest --capture=sys $(PYTEST_ARGS) tests/ops

build: $(VENV)/has-project
	$(BIN)/python setup.py -q build_ext --inplace

clean:
	rm -rf build dist python/*.egg-info python/ascend_kernels/*.so python/ascend_kernels/_native.torch

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-project: pyproject.toml | $(BIN)/python
ifeq ($(ASCEND_SITE),)
	$(PIP_INSTALL) torch==$(TORCH)
else
	echo "$(ASCEND_SITE)" > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/ascend.pth"
endif
	$(PIP_INSTALL) 'setuptools>=77' 'pybind11>=3' 'cmake>=3.24' ninja
	@echo "Compiling ascend-kernels; the first build takes a few minutes."
	$(PIP_INSTALL) --no-build-isolation --editable .
	touch $@

$(VENV)/has-test $(VENV)/has-bench $(VENV)/has-lint: $(VENV)/has-%: $(VENV)/has-project
	$(PIP_INSTALL) --no-build-isolation --editable '.[$*]'
	touch $@

# Off the import path, because `import torch` fails where torch_npu is installed and CANN is not.
$(VENV)/has-torch-npu-$(TORCH_NPU): | $(BIN)/python
ifeq ($(ASCEND_SITE),)
	rm -rf $(VENV)/torch-npu $(VENV)/has-torch-npu*
	$(PIP_INSTALL) --no-deps --target $(VENV)/torch-npu torch_npu==$(TORCH_NPU)
endif
	touch $@
