.PHONY: test-live-ollama

# Takes a few minutes on two cores, and up to 12 GB of the cache.
test-live-ollama: mm node_modules/.package-lock.json
	@[ -x "$(CACHE)/ollama/env/bin/ollama" ] || command -v micromamba >/dev/null || \
		$(call skip,micromamba is needed to install Ollama); \
	tests/live/ollama-setup.sh "$(CACHE)/ollama" && \
	MM_TEST_OLLAMA="$(CACHE)/ollama" node --test tests/live/ollama.test.js
