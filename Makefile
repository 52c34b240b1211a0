# Builds, toolchains and models live outside the checkout, so that a fresh clone reuses them.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mini-me
export CARGO_TARGET_DIR ?= $(CACHE)/target

# Ends a recipe that lacks a toolchain: a named skip for a user, a failure in CI.
skip = { echo "SKIPPED $@: $(1)"; [ "$$CI" != true ]; exit; }

.PHONY: test mm test-crates

test: test-crates

# The folder of the C library that tests link.
export FFI_DIR ?= $(CARGO_TARGET_DIR)/debug

# The mm that tests run. Set MM_BIN to test one that is already built.
ifdef MM_BIN
mm:
else
export MM_BIN := $(CARGO_TARGET_DIR)/debug/mm
mm:
	cargo build --locked --workspace
endif

test-crates:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo test --locked --workspace

include $(wildcard */tasks.mk sdk/*/tasks.mk)

include $(wildcard tests/live/*.mk)
