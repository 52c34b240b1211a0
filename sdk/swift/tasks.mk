.PHONY: test-swift driver-swift toolchain-swift format-swift

prepare: driver-swift
checks: test-swift

SWIFT_HOME = $(CACHE)/swift
SWIFT = $(CURDIR)/sdk/swift/toolchain.sh $(SWIFT_HOME)
SWIFT_FORMAT = --configuration sdk/swift/.swift-format --recursive Package.swift sdk/swift

DRIVERS += swift
DRIVER_swift = $(SWIFT) run $(SWIFT_HOME)/build/debug/ConformanceDriver

toolchain-swift:
	@$(SWIFT) install || $(call skip,Swift 6 could not be installed)

# One build has the library, the examples, the driver and the tests.
driver-swift: toolchain-swift
	@$(SWIFT) check || $(call skip,there is no Swift 6); \
	$(SWIFT) swift build --build-tests --disable-xctest -debug-info-format none \
		--scratch-path $(SWIFT_HOME)/build -Xswiftc -warnings-as-errors -Xswiftc -index-ignore-system-modules

test-swift: mm driver-swift node_modules/.package-lock.json
	@$(SWIFT) check || $(call skip,there is no Swift 6); set -ex; \
	$(SWIFT) swift format lint --strict $(SWIFT_FORMAT); \
	SWIFT_HOME=$(SWIFT_HOME) $(SWIFT) test; \
	node conformance/run.js --client swift -- $(DRIVER_swift); \
	node conformance/run.js --client swift --transport websocket -- $(DRIVER_swift)

format-swift: toolchain-swift
	$(SWIFT) swift format format --in-place $(SWIFT_FORMAT)
