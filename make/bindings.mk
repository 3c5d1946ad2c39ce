# What the languages' bindings share.

# The generators read the dlpack.h that CMake chose, so their recipes follow a configuration.
DLPACK_DIR = $$(sed -n 's/^kops_dlpack_DIRECTORY:[A-Z]*=//p' $(BUILD)/CMakeCache.txt)

.PHONY: check-complete
check: check-complete

# Every language has all of kops.h.
check-complete: $(call tools,test)
	$(BIN)/python -m pytest tests/bindings
