# Each target installs what it needs. `test` starts `memorystore` from PATH.

BUF := ../../.tools/buf/node_modules/.bin/buf
BIN := node_modules/.bin
INSTALLED := node_modules/.package-lock.json

.PHONY: build test lint proto

build: $(INSTALLED)  ## The package into dist/; its tests and example into build/
	rm -rf dist build
	$(BIN)/tsc
	$(BIN)/tsc --project test

test: build
	node --test --test-reporter=spec --test-timeout=180000 $(ARGS) build/test/*.test.js

lint: build
	$(BIN)/biome ci --error-on-warnings

proto: $(INSTALLED) $(BUF)
	$(BUF) generate

$(INSTALLED): package.json package-lock.json
	npm ci --ignore-scripts --loglevel=error

$(BUF):
	$(MAKE) -C ../.. .tools/buf/node_modules/.bin/buf
