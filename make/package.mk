# Wheels and the sdist, and the checks of every way to install.

# A version such as 12.9 makes wheel-manylinux use conda-forge's toolkit instead of this machine's.
CONDA_CUDA ?=
NVCC_VERSION = $(shell $(or $(CUDACXX),nvcc) --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p')
WHEEL_CUDA = $(or $(CONDA_CUDA),$(if $(filter ON,$(CUDA)),$(NVCC_VERSION)))
# The wheels all have one file name, so each kind gets a directory: cpu, cu12 or cu13.
WHEEL_KIND = $(if $(WHEEL_CUDA),cu$(basename $(WHEEL_CUDA)),cpu)
MANYLINUX_TOOLS = $(DOWNLOADS)/manylinux$(if $(CONDA_CUDA),-cuda-$(CONDA_CUDA))
MANYLINUX_BUILD = $(BUILD_ROOT)/manylinux/$(if $(CONDA_CUDA),conda-)$(or $(WHEEL_CUDA),cpu)

INSTALL_TESTS = KOPS_BUILD_DIR=$(BUILD) $(BIN)/python -m pytest

.PHONY: wheel wheel-manylinux sdist check-install check-git-cuda check-offline check-manylinux \
  check-cuda12 check-old-dlpack clean-package
check: check-install
release-check: check-offline check-old-dlpack check-git-cuda check-manylinux check-cuda12
clean: clean-package

wheel: $(VENV)/.ready
	CMAKE_ARGS="$(CMAKE_ARGS)" $(BIN)/pip wheel --no-deps --wheel-dir dist \
	  -C cmake.define.KOPS_CUDA=$(CUDA) -C cmake.define.KOPS_DOWNLOAD_DIR=$(DOWNLOADS) .

wheel-manylinux:
	CMAKE_ARGS="$(CMAKE_ARGS)" packaging/build-manylinux-wheel $(or $(CONDA_CUDA),$(CUDA)) \
	  $(MANYLINUX_BUILD) $(DOWNLOADS) dist/$(WHEEL_KIND)

sdist: $(call tools,build)
	$(BIN)/python -c 'from scikit_build_core.build import build_sdist; print(build_sdist("dist"))'

check-install: all $(call tools,test)
	$(INSTALL_TESTS) tests/install -m "not release"

check-git-cuda: $(call tools,build test)
	$(INSTALL_TESTS) tests/install/test_sources.py -k "git_url and cuda"

check-offline: $(NEED_CMAKE) $(call tools,build test)
	test -f $(BUILD)/CMakeCache.txt || $(call configure,TESTS EXAMPLES PYTHON)
	$(INSTALL_TESTS) tests/install/test_sources.py -k no_network

check-manylinux: wheel-manylinux $(call tools,test)
	KOPS_WHEEL=$$(ls $(MANYLINUX_BUILD)/tagged/*.whl) KOPS_WHEEL_CUDA=$(WHEEL_CUDA) \
	  KOPS_WHEEL_TOOLS=$(MANYLINUX_TOOLS) $(INSTALL_TESTS) tests/install/test_manylinux.py

check-cuda12:
	$(MAKE) check-manylinux CONDA_CUDA=12.9

check-old-dlpack: $(NEED_CMAKE)
	scripts/check-old-dlpack $(abspath $(BUILD_ROOT))/old-dlpack $(DOWNLOADS) $(CUDA)

clean-package:
	rm -rf $(addprefix $(BUILD_ROOT)/,manylinux old-dlpack) dist/cpu dist/cu[0-9][0-9]
