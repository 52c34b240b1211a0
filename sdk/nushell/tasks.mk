.PHONY: test-nushell driver-nushell

prepare: driver-nushell
checks: test-nushell

NU_VERSION := 0.115.1
NU_HOME = $(CACHE)/nushell-$(NU_VERSION)

# The nu on PATH if it is that version, and otherwise its makers' build from npm. Set NU to test another.
ifndef NU
ifeq ($(shell nu --version 2>/dev/null),$(NU_VERSION))
NU := $(shell command -v nu)
else
NU = $(NU_HOME)/node_modules/@nushell/$(shell node -p 'process.platform + "-" + process.arch')/bin/nu
endif
endif

DRIVERS += nushell
DRIVER_nushell = $(NU) --no-config-file $(CURDIR)/sdk/nushell/test/driver.nu
driver-nushell:
	@[ -x "$(NU)" ] || npm install --prefix "$(NU_HOME)" --no-audit --no-fund nushell@$(NU_VERSION) || \
		$(call skip,Nushell could not be installed)

test-nushell: mm driver-nushell node_modules/.package-lock.json
	@[ -x "$(NU)" ] || $(call skip,Nushell is missing); set -ex; \
	"$(NU)" --no-config-file sdk/nushell/test/check.nu; \
	"$(NU)" --no-config-file sdk/nushell/test/suite.nu; \
	node conformance/run.js --client nushell -- $(DRIVER_nushell); \
	node conformance/run.js --client nushell --transport websocket -- $(DRIVER_nushell)
