# The root Makefile tests and lints this client, and generates its stubs.

PYTHON ?= python3
GRIFFE_VERSION := 2.4.1
GRIFFE := $(abspath ../../.tools/griffe-$(GRIFFE_VERSION))

.PHONY: breaking

breaking:  ## Compare the public API with the commit RELEASE
	$(GRIFFE)/bin/python tools/breaking.py $(RELEASED)/clients/python .

include ../release.mk
breaking: $(GRIFFE)/installed | $(RELEASED)

$(GRIFFE)/installed:
	$(PYTHON) -m venv $(GRIFFE)
	$(GRIFFE)/bin/pip install --quiet griffelib==$(GRIFFE_VERSION)
	touch $@
