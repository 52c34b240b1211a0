.PHONY: test-nodejs driver-nodejs nodejs-types

checks: test-nodejs

DRIVERS += nodejs
DRIVER_nodejs = node $(CURDIR)/sdk/nodejs/test/driver.js
driver-nodejs: node_modules/.package-lock.json

test-nodejs: mm driver-nodejs lint-js
	npx tsc -p sdk/nodejs
	node sdk/nodejs/test/generate-types.js | diff -u sdk/nodejs/lib/agent-file.d.ts - \
		|| { echo "The types have drifted from mm -schema: run make nodejs-types"; exit 1; }
	node --test sdk/nodejs/test/*.test.js
	node conformance/run.js --client nodejs -- $(DRIVER_nodejs)
	node conformance/run.js --client nodejs --transport websocket -- $(DRIVER_nodejs)

nodejs-types: mm node_modules/.package-lock.json
	node sdk/nodejs/test/generate-types.js > sdk/nodejs/lib/agent-file.d.ts
