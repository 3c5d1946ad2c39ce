# Kops.jl, in bindings/julia.

GENERATE_JULIA = $(BIN)/python bindings/julia/gen/generate.py --swig $(BIN)/swig \
  --dlpack "$(DLPACK_DIR)"

.PHONY: bindings-julia check-julia lint-julia

bindings: bindings-julia
check: check-julia
lint: lint-julia

bindings-julia: $(NEED_CMAKE) $(call tools,build)
	$(call configure,TESTS EXAMPLES PYTHON)
	$(GENERATE_JULIA)

check-julia: all
	$(GENERATE_JULIA) --check
	scripts/check-julia $(BUILD) $(DOWNLOADS)

lint-julia: $(call tools,lint)
	$(BIN)/mypy bindings/julia/gen
