.PHONY: test-python driver-python driver-python-async

prepare: driver-python
checks: test-python

# Any Python from 3.10 on. Each has its own environment: make test-python PYTHON=python3.13
PYTHON ?= python3
PYTHON_ENV = $(CACHE)/python/$(notdir $(PYTHON))
PYTHON_PINS = sdk/python/tests/requirements.txt

# The package is not installed there, so that every checkout tests its own source.
DRIVERS += python python-async
DRIVER_python = env PYTHONPATH=$(CURDIR)/sdk/python/src $(PYTHON_ENV)/bin/python $(CURDIR)/sdk/python/tests/driver.py
DRIVER_python-async = $(DRIVER_python) --async

driver-python-async: driver-python
driver-python:
	@cmp -s $(PYTHON_PINS) $(PYTHON_ENV)/installed || { \
		$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10))' && \
		$(PYTHON) -m venv --clear $(PYTHON_ENV) && \
		$(PYTHON_ENV)/bin/pip install --quiet --disable-pip-version-check -r $(PYTHON_PINS) && \
		cp $(PYTHON_PINS) $(PYTHON_ENV)/installed; \
	} || $(call skip,Python 3.10 or later with venv and pip is needed)

test-python: mm driver-python node_modules/.package-lock.json
	@cmp -s $(PYTHON_PINS) $(PYTHON_ENV)/installed || $(call skip,its tools are not installed); \
	set -ex; \
	(cd sdk/python; PATH="$(PYTHON_ENV)/bin:$$PATH"; ruff check; ruff format --check; mypy; pytest -q); \
	for transport in stdio websocket; do \
		node conformance/run.js --client python --transport $$transport -- $(DRIVER_python); \
		node conformance/run.js --client python-async --transport $$transport -- $(DRIVER_python-async); \
	done
