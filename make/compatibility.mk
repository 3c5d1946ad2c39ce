# What releases promise, and the layers of src/. docs/testing.md describes both.

.PHONY: check-compatibility baseline lint-layers
check: check-compatibility
lint: lint-layers

check-compatibility: all $(call tools,test)
	KOPS_BUILD_DIR=$(BUILD) $(PYTEST) tests/compatibility

baseline: all
	KOPS_BUILD_DIR=$(BUILD) $(PYTHON) tests/compatibility/release.py $(if $(REPLACE),--replace)

lint-layers:
	$(PYTHON) scripts/check_layers.py src
