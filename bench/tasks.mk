.PHONY: startup-order bench bench-scale bench-embedded

bench bench-scale bench-clients bench-embedded: export MM_BIN := $(RELEASE_DIR)/mm

# make bench CHART=docs/performance.svg also draws the chart.
bench: release goose node_modules/.package-lock.json
	@GOOSE_BIN="$(GOOSE)" node bench/versus.js $(CHART)

# Each streaming session has a socket at either end.
bench-scale: release node_modules/.package-lock.json
	@ulimit -n "$$(ulimit -Hn)"; node bench/scale.js

# It shares the Ollama and the weights of test-live-ollama.
bench-embedded: release node_modules/.package-lock.json
	@tests/live/ollama-setup.sh "$(CACHE)/ollama"
	@BENCH_OLLAMA="$(CACHE)/ollama" node bench/embedded.js

# Needs valgrind. Run it when the benchmark shows that memory after one turn has crept up.
startup-order: this-checkout node_modules/.package-lock.json
	cargo rustc --locked --release -p mm --bin mm -- -C strip=none
	list=$$(MM_BIN=$(RELEASE_DIR)/mm node bench/startup-order.js) && echo "$$list" > crates/mm/startup-order.txt

include bench/clients.mk
