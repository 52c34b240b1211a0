.PHONY: dist maturin version test-version test-install

checks: test-version

PACKAGING_ENV = $(CACHE)/packaging

# Copies the Cargo workspace's version to the files that cannot derive it.
version:
	cargo update --workspace
	node packaging/version.js

test-version:
	node packaging/version.js --check

maturin:
	@cmp -s packaging/requirements.txt $(PACKAGING_ENV)/installed || { \
		$(PYTHON) -m venv --clear $(PACKAGING_ENV) && \
		$(PACKAGING_ENV)/bin/pip install --quiet --disable-pip-version-check -r packaging/requirements.txt && \
		cp packaging/requirements.txt $(PACKAGING_ENV)/installed; }

dist: test-version maturin release
	PATH="$(PACKAGING_ENV)/bin:$$PATH" node packaging/dist.js $(RELEASE_DIR)

# Some of them: make test-install ONLY=dist
test-install: dist driver-nushell toolchain-swift
	@sdk/go/toolchain.sh $(GO_HOME) || $(call skip,Go 1.26 is needed or micromamba to install it)
	PATH="$(GO_HOME)/bin:$$PATH" PYTHON="$(PYTHON)" NU="$(NU)" SWIFT_HOME="$(SWIFT_HOME)" \
		node --test-reporter=spec $(if $(ONLY),--test-name-pattern="$(ONLY)") packaging/install.test.js
