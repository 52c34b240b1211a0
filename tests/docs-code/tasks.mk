DOCS_CODE = $(addprefix test-docs-,nodejs python go rust swift nushell shell)

.PHONY: test-docs-code $(DOCS_CODE)

checks: test-docs-code

# The code blocks of the READMEs. Each language reuses the toolchain and the build of its client's driver.
test-docs-code: $(DOCS_CODE)

$(DOCS_CODE): mm node_modules/.package-lock.json

run_blocks = node --test $(CURDIR)/tests/docs-code/$(@:test-docs-%=%).test.js

test-docs-nodejs test-docs-shell:
	$(run_blocks)

test-docs-python: driver-python
	@cmp -s $(PYTHON_PINS) $(PYTHON_ENV)/installed || $(call skip,its tools are not installed); \
	PYTHON=$(PYTHON_ENV)/bin/python $(run_blocks)

test-docs-go:
	@$(in_go); CGO_LDFLAGS="-L$(abspath $(FFI_DIR))" $(run_blocks)

test-docs-rust: driver-rust
	$(run_blocks)

test-docs-swift: driver-swift
	@$(SWIFT) check || $(call skip,there is no Swift 6); SWIFT_HOME=$(SWIFT_HOME) $(run_blocks)

test-docs-nushell: driver-nushell
	@[ -x "$(NU)" ] || $(call skip,Nushell is missing); NU="$(NU)" $(run_blocks)
