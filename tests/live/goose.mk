.PHONY: test-live-goose goose

GOOSE_VERSION := 1.52.0
GOOSE_HOME = $(CACHE)/goose-$(GOOSE_VERSION)
GOOSE_PACKAGE = @aaif/goose-binary-$(shell node -p 'process.platform + "-" + process.arch')
GOOSE = $(GOOSE_HOME)/node_modules/$(GOOSE_PACKAGE)/bin/goose

goose:
	@[ -x "$(GOOSE)" ] || npm install --prefix "$(GOOSE_HOME)" --no-audit --no-fund $(GOOSE_PACKAGE)@$(GOOSE_VERSION) || \
		$(call skip,goose could not be installed)

# Set DRIVERS to try only some clients: make test-live-goose DRIVERS="nodejs go"
test-live-goose: export MM_TEST_DRIVERS = $(foreach client,$(DRIVERS),$(client) $(DRIVER_$(client)) ;;)
test-live-goose: export MM_TEST_GOOSE = $(GOOSE)
test-live-goose: mm goose node_modules/.package-lock.json
	$(MAKE) $(DRIVERS:%=driver-%)
	@[ -x "$(GOOSE)" ] || $(call skip,goose is missing); node --test tests/live/goose.test.js
