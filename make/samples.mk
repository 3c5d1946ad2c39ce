# The samples in the docs. Julia's run in check-julia. This follows rust.mk, and uses its Rust.

SAMPLES_PREFIX := $(BUILD)/samples-prefix

.PHONY: check-samples
check: check-samples

check-samples: all $(NEED_RUST) $(call tools,check)
	for part in runtime development; do \
	  $(CMAKE) --install $(BUILD) --component $$part --prefix $(SAMPLES_PREFIX) || exit; done
	$(WITH_RUST) KOPS_PREFIX=$(SAMPLES_PREFIX) $(PYTEST) tests/docs
