.PHONY: test-runtime lint-js

prepare: node_modules/.package-lock.json
checks: test-runtime

# The development tools of all JavaScript in the repository.
node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

lint-js: node_modules/.package-lock.json
	npx eslint .
	npx prettier --log-level warn --check "**/*.{js,ts}"

test-runtime: mm lint-js
	node --test --test-concurrency=2 tests/*.test.js

include tests/servers.mk tests/docs-code/tasks.mk

.PHONY: test-stress

checks: test-stress

# A short run. The long one: make test-stress ROUNDS=1000 SEED=2
ROUNDS ?= 52
SEED ?= 1
test-stress: mm node_modules/.package-lock.json
	@unshare --map-root-user --mount true || $(call skip,a full disk needs Linux with user namespaces); \
	ROUNDS=$(ROUNDS) SEED=$(SEED) unshare --map-root-user --mount node --test tests/stress/stress.test.js
