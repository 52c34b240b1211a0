.PHONY: test-go driver-go

test: test-go

GO_HOME = $(CACHE)/go
GO_STATICCHECK := v0.8.2

# Starts a recipe in the module. The race detector needs cgo, and by default sleeps for 1 s at exit.
in_go = sdk/go/toolchain.sh $(GO_HOME) || $(call skip,Go 1.26 is needed or micromamba to install it); \
	set -ex; cd sdk/go; \
	export PATH="$(GO_HOME)/bin:$$PATH" CGO_ENABLED=1 CC="$(CC)" GORACE=atexit_sleep_ms=0

DRIVERS += go
DRIVER_go = env GORACE=atexit_sleep_ms=0 $(GO_HOME)/driver

driver-go:
	@$(in_go); go build -race -o $(GO_HOME)/driver ./internal/driver

test-go: mm driver-go node_modules/.package-lock.json
	@$(in_go); \
	gofmt -d .; \
	go mod tidy -diff; \
	go vet ./...; \
	go run honnef.co/go/tools/cmd/staticcheck@$(GO_STATICCHECK) -checks all ./...; \
	go test -race -count=1 ./...; \
	node ../../conformance/run.js --client go -- $(DRIVER_go)
