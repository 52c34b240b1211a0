# Builds, toolchains and models live outside the checkout, so that a fresh clone reuses them.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mini-me
export CARGO_TARGET_DIR ?= $(CACHE)/target
RELEASE_DIR = $(CARGO_TARGET_DIR)/release

# The folder of the C library that tests link.
export FFI_DIR ?= $(CARGO_TARGET_DIR)/debug

# Ends a recipe that lacks a toolchain: a named skip for a user, a failure in CI.
skip = { echo "SKIPPED $@: $(1)"; [ "$$CI" != true ]; exit; }

.PHONY: test prepare checks test-crates test-live demo mm release this-checkout

# Downloads and builds overlap. Tests do not, since some would then run out of patience.
test:
	$(MAKE) --jobs=3 prepare
	$(MAKE) checks

# Each tasks.mk adds its own part to these two.
prepare: mm
checks: test-crates

test-live: test-live-ollama test-live-goose test-live-acpx

test-crates: this-checkout
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo test --locked --workspace

demo: release
	$(RELEASE_DIR)/mm -pull -config examples/demo/agent.yaml
	MM_BIN=$(RELEASE_DIR)/mm node examples/demo/demo.js

release: this-checkout
	cargo build --locked --release -p mm -p mm-ffi

# The mm that tests run. Set MM_BIN to test one that is already built. Cargo counts its own jobs.
export MM_BIN ?= $(CARGO_TARGET_DIR)/debug/mm
mm:
ifeq ($(MM_BIN),$(CARGO_TARGET_DIR)/debug/mm)
mm: this-checkout
	MAKEFLAGS= cargo build --locked --workspace
endif

# Cargo goes by file times, so it would take another checkout's later build for a build of this one.
this-checkout:
	@[ "$$(cat "$(CARGO_TARGET_DIR)/checkout" 2>/dev/null)" = "$(CURDIR)" ] || { \
		rm -rf "$(CARGO_TARGET_DIR)"/*/.fingerprint/mm-* "$(CARGO_TARGET_DIR)"/*/.fingerprint/mini-me-* && \
		mkdir -p "$(CARGO_TARGET_DIR)" && echo "$(CURDIR)" > "$(CARGO_TARGET_DIR)/checkout"; }

include $(wildcard */tasks.mk sdk/*/tasks.mk tests/live/*.mk)
