# The long checks of results: many random cases, and faults that the tests must catch.

PROPERTY_CASES ?= 100000

.PHONY: check-properties
release-check: check-properties

check-properties: all
	scripts/check-properties $(BUILD)/bin/kops_tests cpu $(PROPERTY_CASES) $(JOBS)
