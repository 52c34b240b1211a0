.PHONY: test-runtime lint-js

test: test-runtime

# The development tools of all JavaScript in the repository.
node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

lint-js: node_modules/.package-lock.json
	npx eslint .
	npx prettier --log-level warn --check "**/*.{js,ts}"

test-runtime: mm lint-js
	node --test tests/*.test.js

include tests/servers.mk
