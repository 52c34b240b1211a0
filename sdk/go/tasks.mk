.PHONY: test-go driver-go

prepare: driver-go
checks: test-go

GO_HOME = $(CACHE)/go
STATICCHECK_VERSION := v0.8.2
STATICCHECK_HOME = $(GO_HOME)/staticcheck-$(STATICCHECK_VERSION)

# The tests link a debug runtime several times, which Rust's own linker does five times as fast as GNU's.
rust_lld = $(and $(filter Linux,$(shell uname)),$(wildcard $(shell rustc --print target-libdir 2>/dev/null)/../bin/gcc-ld))
go_cc = $(CC)$(if $(rust_lld), -B$(rust_lld) -fuse-ld=lld)

# Starts a recipe in the module. The race detector needs cgo, and by default sleeps for 1 s at exit.
in_go = sdk/go/toolchain.sh $(GO_HOME) || $(call skip,Go 1.26 is needed or micromamba to install it); \
	set -ex; cd sdk/go; \
	export PATH="$(GO_HOME)/bin:$$PATH" CGO_ENABLED=1 CC="$(go_cc)" GORACE=atexit_sleep_ms=0

DRIVERS += go
DRIVER_go = env GORACE=atexit_sleep_ms=0 $(GO_HOME)/driver

driver-go:
	@$(in_go); go build -race -o $(GO_HOME)/driver ./internal/driver

# Go doesn't notice a new libminime.a, so the driver that links it is removed first.
test-go: mm driver-go node_modules/.package-lock.json
	@$(in_go); export CGO_LDFLAGS="-L$(abspath $(FFI_DIR))"; \
	gofmt -d .; \
	go mod tidy -diff; \
	CGO_ENABLED=0 go build .; \
	$(CC) -fsyntax-only -include ../../crates/ffi/include/minime.h inprocess/abi.h; \
	go vet -tags inprocess ./...; \
	[ -x $(STATICCHECK_HOME)/staticcheck ] || \
		GOBIN=$(STATICCHECK_HOME) go install honnef.co/go/tools/cmd/staticcheck@$(STATICCHECK_VERSION); \
	$(STATICCHECK_HOME)/staticcheck -checks all -tags inprocess ./...; \
	go test -race -ldflags=-s -count=1 ./...; \
	rm -f $(GO_HOME)/driver-inprocess; \
	go build -race -tags inprocess -ldflags=-s -o $(GO_HOME)/driver-inprocess ./internal/driver; \
	cd $(CURDIR); \
	node conformance/run.js --client go -- $(DRIVER_go); \
	node conformance/run.js --client go --transport websocket -- $(DRIVER_go); \
	node conformance/run.js --client go --transport in-process -- $(DRIVER_go)-inprocess
