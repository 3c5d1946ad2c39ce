# The Rust crates in bindings/rust.

RUST_BUILD := $(abspath $(BUILD_ROOT))/rust
RUST_PREFIX := $(RUST_BUILD)/prefix
RUST_GENERATED := bindings/rust/kops-sys/src/generated.rs

# The Rust on the PATH, else conda-forge's.
ifeq ($(shell command -v cargo),)
NEED_RUST := $(DOWNLOADS)/rust/bin/cargo
WITH_RUST := PATH="$(DOWNLOADS)/rust/bin:$$PATH"
endif

# $(call cargo,TARGET_DIRECTORY)
cargo = $(WITH_RUST) CARGO_TARGET_DIR=$(RUST_BUILD)/$(1) CARGO_INCREMENTAL=0 cargo --offline
RUST_WORKSPACE := --manifest-path bindings/rust/Cargo.toml
RUST_EXAMPLE := --config-path bindings/rust --edition 2024 examples/attention/attention.rs

.PHONY: bindings-rust check-rust lint-rust format-rust clean-rust $(RUST_BUILD)/generated.rs
bindings: bindings-rust
check: check-rust
lint: lint-rust
format: format-rust
clean: clean-rust

bindings-rust: $(RUST_BUILD)/generated.rs
	cp $< $(RUST_GENERATED)

check-rust: all $(NEED_RUST) $(call tools,test)
	for part in runtime development; do \
	  $(CMAKE) --install $(BUILD) --component $$part --prefix $(RUST_PREFIX) || exit; done
	PKG_CONFIG_PATH=$(RUST_PREFIX)/lib/pkgconfig $(call cargo,test) test --quiet $(RUST_WORKSPACE)
	$(WITH_RUST) KOPS_PREFIX=$(RUST_PREFIX) $(PYTEST) tests/rust

# Under DOCS_RS, kops-sys looks for no library.
lint-rust: $(RUST_BUILD)/generated.rs
	diff -u $(RUST_GENERATED) $< || { echo '$(RUST_GENERATED) is stale: run make bindings'; false; }
	$(call cargo,lint) fmt --all --check $(RUST_WORKSPACE)
	$(WITH_RUST) rustfmt --check $(RUST_EXAMPLE)
	DOCS_RS=1 $(call cargo,lint) clippy --quiet --all-targets $(RUST_WORKSPACE) -- -D warnings
	DOCS_RS=1 RUSTDOCFLAGS='-D warnings' $(call cargo,lint) doc --quiet --no-deps $(RUST_WORKSPACE)

format-rust: $(NEED_RUST)
	$(call cargo,lint) fmt --all $(RUST_WORKSPACE)
	$(WITH_RUST) rustfmt $(RUST_EXAMPLE)

clean-rust:
	rm -rf $(RUST_BUILD)

$(RUST_BUILD)/generated.rs: $(NEED_CMAKE) $(NEED_RUST)
	test -f $(BUILD)/CMakeCache.txt || $(call configure,)
	mkdir -p $(@D)
	$(WITH_RUST) scripts/generate-rust $(DOWNLOADS) "$(DLPACK_DIR)" > $@

$(DOWNLOADS)/rust/bin/cargo:
	conda=$$(command -v micromamba || command -v mamba || command -v conda) || \
	  { echo 'Put cargo, or else micromamba, mamba or conda, on the PATH'; exit 1; }; \
	"$$conda" create --yes --quiet --prefix $(DOWNLOADS)/rust --no-deps \
	  --override-channels --channel conda-forge rust rust-std-$$(uname -m)-unknown-linux-gnu
