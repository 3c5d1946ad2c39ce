# The sanitizers one by one, and the fuzzers. Their builds are kept, so a second run is quick.

SANITIZED := $(abspath $(BUILD_ROOT))/sanitizers
FUZZ_SECONDS ?= 600

.PHONY: check-asan check-tsan fuzz
release-check: fuzz

check-asan: $(NEED_CMAKE)
	scripts/check-sanitizers $(SANITIZED) $(DOWNLOADS) address

check-tsan: $(NEED_CMAKE)
	scripts/check-sanitizers $(SANITIZED) $(DOWNLOADS) thread

fuzz: $(NEED_CMAKE)
	scripts/fuzz $(SANITIZED)/fuzz $(DOWNLOADS) $(FUZZ_SECONDS) $(FUZZERS)
