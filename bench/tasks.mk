.PHONY: bench bench-scale

bench bench-scale: export MM_BIN := $(RELEASE_DIR)/mm

# make bench CHART=docs/performance.svg also draws the chart.
bench: release goose node_modules/.package-lock.json
	@GOOSE_BIN="$(GOOSE)" node bench/versus.js $(CHART)

# Each streaming session has a socket at either end.
bench-scale: release node_modules/.package-lock.json
	@ulimit -n "$$(ulimit -Hn)"; node bench/scale.js
