# make bench-clients CLIENTS="go rust" measures only those, and BENCH_ROUNDS=1 is a quick look.
CLIENTS ?= nodejs python go rust swift nushell
BENCH_BUILDS = $(CACHE)/bench

.PHONY: bench-clients $(CLIENTS:%=bench-program-%)

bench-clients: release node_modules/.package-lock.json $(CLIENTS:%=bench-program-%)
	@BENCH_BUILDS="$(BENCH_BUILDS)" BENCH_NU="$(NU)" BENCH_PYTHON="$(PYTHON_ENV)/bin/python" \
		BENCH_SWIFT_HOME="$(SWIFT_HOME)" node bench/clients.js $(CLIENTS)

bench-program-nodejs: driver-nodejs
bench-program-python: driver-python
bench-program-nushell: driver-nushell

bench-program-go:
	@$(in_go); CGO_ENABLED=0 go build -o $(BENCH_BUILDS)/go ./internal/bench

# The client alone has other features than the workspace, so it builds in a folder of its own.
bench-program-rust:
	@$(MAKE) --no-print-directory this-checkout CARGO_TARGET_DIR=$(BENCH_BUILDS)/rust
	cargo build --locked --release --target-dir $(BENCH_BUILDS)/rust -p mini-me --example bench

bench-program-swift: toolchain-swift
	$(SWIFT) swift build -c release --product Bench -debug-info-format none --scratch-path $(SWIFT_HOME)/bench
