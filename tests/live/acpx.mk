.PHONY: test-live-acpx

ACPX_VERSION := 0.19.1
ACPX_HOME = $(CACHE)/acpx-$(ACPX_VERSION)

# acpx needs a newer Node.js than the rest does.
test-live-acpx: export MM_TEST_ACPX = $(ACPX_HOME)/node_modules/.bin/acpx
test-live-acpx: mm node_modules/.package-lock.json
	@PATH="$(ACPX_HOME)/node/bin:$$PATH"; \
	node -e 'process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)' || \
		micromamba create -q -y -p "$(ACPX_HOME)/node" -c conda-forge nodejs=24 || \
		$(call skip,acpx needs Node.js 24 or micromamba to install it); \
	hash -r; \
	[ -x "$$MM_TEST_ACPX" ] || npm install --prefix "$(ACPX_HOME)" --no-audit --no-fund acpx@$(ACPX_VERSION) || \
		$(call skip,acpx could not be installed); \
	node --test tests/live/acpx.test.js
