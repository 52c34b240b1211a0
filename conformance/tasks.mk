.PHONY: test-conformance conformance-table

checks: test-conformance

# The harness's own tests. Each client's target runs the scenarios.
test-conformance: mm node_modules/.package-lock.json
	node --test conformance/harness.test.js

conformance-table:
	@node conformance/table.js
