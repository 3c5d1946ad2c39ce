# Short commands over CMake and pip. Each gets what it needs; docs/building.md describes them.

PREFIX ?= /usr/local
BUILD_ROOT ?= build
JOBS ?= $(shell nproc)
PYTHON ?= python3
VENV ?= .venv
CMAKE_ARGS ?=

# The CUDA code is compiled wherever nvcc exists, except that `make run` also wants a GPU.
HAVE_NVCC := $(if $(shell command -v $(or $(CUDACXX),nvcc)),ON,OFF)
CUDA = $(HAVE_NVCC)
run: CUDA = $(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU'),$(HAVE_NVCC),OFF)
ifeq ($(filter ON OFF,$(CUDA)),)
$(error CUDA must be ON or OFF, not "$(CUDA)")
endif

# All commands share one build of the library for each value of CUDA.
BUILD = $(abspath $(BUILD_ROOT))/$(if $(filter ON,$(CUDA)),cuda,cpu)
DOWNLOADS := $(abspath $(BUILD_ROOT))/downloads
BIN := $(abspath $(VENV))/bin
ACTIVATIONS := $(DOWNLOADS)/gpt2_activations.npz
PYTEST = PYTHONPATH=$(BUILD)/python $(BIN)/python -m pytest

# $(call tools,NAME): marks that PACKAGES_NAME, or else pyproject.toml's group NAME, is installed.
tools = $(addprefix $(VENV)/.has-,$(1))
PACKAGES_build := 'scikit-build-core>=0.11' 'swig>=4.5'
PACKAGES_cmake := 'cmake>=3.25'

CMAKE_VERSION := $(word 3,$(shell cmake --version 2>/dev/null))
ifeq ($(shell printf '3.25\n$(CMAKE_VERSION)\n' | sort --version-sort | head -n 1),3.25)
export CMAKE := cmake
else
export CMAKE := $(BIN)/cmake
NEED_CMAKE := $(call tools,cmake)
endif
export CMAKE_GENERATOR ?= $(if $(shell command -v ninja),Ninja,Unix Makefiles)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

# $(call configure,PARTS): turns these of TESTS, EXAMPLES and PYTHON on, and the others off.
configure = $(CMAKE) -S . -B $(BUILD) -DKOPS_CUDA=$(CUDA) -DKOPS_DOWNLOAD_DIR=$(DOWNLOADS) \
  $(foreach part,TESTS EXAMPLES PYTHON,-DKOPS_$(part)=$(if $(filter $(part),$(1)),ON,OFF)) \
  $(if $(filter PYTHON,$(1)),-DPython_EXECUTABLE=$(BIN)/python -DSWIG_EXECUTABLE=$(BIN)/swig) \
  -DCMAKE_INSTALL_LIBDIR=lib $(CMAKE_ARGS)

.PHONY: library all run test test-cpp test-python check check-cpp check-cpu check-python \
  check-bench check-emulated check-sanitizers lint lint-python lint-cpp format install pack \
  release-check clean bindings
MAKEFLAGS += --no-print-directory
.DELETE_ON_ERROR:
.NOTPARALLEL:

library: $(NEED_CMAKE)
	$(call configure,)
	$(CMAKE) --build $(BUILD)

all: $(NEED_CMAKE) $(call tools,build)
	$(call configure,TESTS EXAMPLES PYTHON)
	$(CMAKE) --build $(BUILD)

run: $(NEED_CMAKE)
	$(call configure,EXAMPLES)
	$(CMAKE) --build $(BUILD)
	$(BUILD)/bin/transformer_block

test: test-cpp test-python

test-cpp: all
	$(BUILD)/bin/kops_tests --gtest_brief=1 '--gtest_filter=-*Huge*'

test-python: all $(call tools,test)
	$(PYTEST) tests/python -m "not check"

check: check-cpp check-cpu check-python check-bench

check-cpp: all
	$(BUILD)/bin/kops_tests --gtest_brief=1 '--gtest_filter=*Huge*'

check-cpu: all
	scripts/check-cpu-variants $(BUILD)/bin/kops_tests $(JOBS)

check-python: all $(call tools,check) $(ACTIVATIONS)
	KOPS_GPT2_ACTIVATIONS=$(ACTIVATIONS) $(PYTEST) tests/python -m check

check-bench: all $(call tools,check)
	$(PYTEST) tests/bench

lint: lint-python lint-cpp

lint-python: $(call tools,lint)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy bindings/python/kops bench examples

lint-cpp: $(NEED_CMAKE) $(call tools,build)
	$(call configure,TESTS EXAMPLES PYTHON)
	scripts/clang-checks lint $(DOWNLOADS) $(BUILD) $(JOBS)

format: $(call tools,lint)
	scripts/clang-checks format $(DOWNLOADS)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Python's module is not committed: SWIG generates it in each build, so it cannot be stale.
bindings: $(NEED_CMAKE) $(call tools,build)
	$(call configure,TESTS EXAMPLES PYTHON)
	$(CMAKE) --build $(BUILD) --target kops_python_wrapper

install: library
	$(CMAKE) --install $(BUILD) --prefix "$(PREFIX)"

pack: all $(ACTIVATIONS)
	scripts/pack $(BUILD) $(BIN)/python $(ACTIVATIONS) dist/kops-pack.tar.gz

check-emulated: all
	scripts/check-emulated $(BUILD)/bin/kops_tests $(abspath $(BUILD_ROOT))/aarch64 $(DOWNLOADS)

release-check: check-emulated check-sanitizers

check-sanitizers: $(NEED_CMAKE)
	scripts/check-sanitizers $(abspath $(BUILD_ROOT))/sanitizers $(DOWNLOADS)

clean:
	rm -rf $(addprefix $(BUILD_ROOT)/,cpu cuda downloads sanitizers aarch64 lint)
	rm -rf dist/kops-*

$(VENV)/.ready:
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet 'pip>=25.1'
	touch $@

$(VENV)/.has-%: pyproject.toml $(VENV)/.ready
	$(BIN)/pip install --quiet $(or $(PACKAGES_$*),--group $*)
	touch $@

$(ACTIVATIONS): tests/python/save_gpt2_activations.py | $(call tools,check)
	mkdir -p $(@D)
	$(BIN)/python $< $@

# Each language's fragment adds itself to bindings, check, lint, format and clean.
include $(sort $(wildcard make/*.mk))
