# Kops.jl, and the check that every language has all of kops.h.

# The generator reads the dlpack.h that CMake chose, so its recipes follow a configuration.
DLPACK_DIR = $$(sed -n 's/^kops_dlpack_DIRECTORY:INTERNAL=//p' $(BUILD)/CMakeCache.txt)
GENERATE_JULIA = $(BIN)/python bindings/julia/gen/generate.py --swig $(BIN)/swig \
  --dlpack "$(DLPACK_DIR)"

.PHONY: bindings-julia check-julia check-complete lint-julia

bindings: bindings-julia
check: check-julia check-complete
lint: lint-julia

bindings-julia: $(NEED_CMAKE) $(call tools,build)
	$(call configure,TESTS EXAMPLES PYTHON)
	$(GENERATE_JULIA)

check-julia: all
	$(GENERATE_JULIA) --check
	scripts/check-julia $(BUILD) $(DOWNLOADS)

check-complete: $(call tools,test)
	$(BIN)/python -m pytest tests/bindings

lint-julia: $(call tools,lint)
	$(BIN)/mypy bindings/julia/gen
