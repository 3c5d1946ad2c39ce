# The long checks of results: many random cases, and faults that the tests must catch.

PROPERTY_CASES ?= 100000

.PHONY: check-properties check-planted-faults clean-planted-faults
release-check: check-properties check-planted-faults
clean: clean-planted-faults

check-properties: all
	scripts/check-properties $(BUILD)/bin/kops_tests cpu $(PROPERTY_CASES) $(JOBS)

check-planted-faults: all
	$(BIN)/python scripts/check-planted-faults $(BUILD)/bin/kops_tests $(BUILD_ROOT) $(DOWNLOADS)

clean-planted-faults:
	rm -rf $(BUILD_ROOT)/planted
