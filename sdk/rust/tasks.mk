.PHONY: test-rust driver-rust

checks: test-rust

# The crate's own tests and its linter run with the workspace's, and they start mm.
test-crates: mm

DRIVERS += rust
DRIVER_rust = $(CARGO_TARGET_DIR)/debug/mini-me-driver

# Building the package alone would choose other features, and compile its dependencies again.
driver-rust: mm
	cargo build --locked --workspace

test-rust: test-crates driver-rust node_modules/.package-lock.json
	node conformance/run.js --client rust -- $(DRIVER_rust)
	node conformance/run.js --client rust --transport websocket -- $(DRIVER_rust)
	node conformance/run.js --client rust --transport in-process -- $(DRIVER_rust) --in-process
