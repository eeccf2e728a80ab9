# Builds and lints the agents, with the clients' own tools. The tests and the demo call `build`.

CLIENTS := $(abspath ../../clients)
TS_CLIENT := $(CLIENTS)/typescript
TS_BIN := $(TS_CLIENT)/node_modules/.bin
MVN := mvn --batch-mode --no-transfer-progress --quiet
GO_PROGRAMS := agents/go ../load/peer/driver
STATICCHECK := $(shell sed -n 's|^STATICCHECK := $$(TOOLS)|$(abspath ../../.tools)|p' $(CLIENTS)/go/Makefile)

.PHONY: build go ts-client vercel-ai lint lint-go lint-typescript lint-java
.DELETE_ON_ERROR:

build: go agents/typescript/dist/agent.js agents/java/target/classpath

go:
	go build -C agents/go -trimpath -o target/agent

ts-client: $(TS_CLIENT)/dist/index.js

agents/typescript/dist/agent.js: $(wildcard agents/typescript/*.ts) $(TS_CLIENT)/dist/index.js | agents/typescript/node_modules
	$(TS_BIN)/tsc --project agents/typescript

agents/typescript/node_modules:
	mkdir -p $@/@memorystore
	ln -s $(TS_CLIENT) $@/@memorystore/client
	ln -s $(TS_CLIENT)/node_modules/@bufbuild $(TS_CLIENT)/node_modules/@types $@

vercel-ai: vercel_ai/dist/sdk.js

vercel_ai/dist/sdk.js: vercel_ai/sdk.ts vercel_ai/node_modules/.package-lock.json | $(TS_BIN)/tsc
	$(TS_BIN)/tsc --project vercel_ai

vercel_ai/node_modules/.package-lock.json: vercel_ai/package.json vercel_ai/package-lock.json
	cd vercel_ai && npm ci --ignore-scripts --loglevel=error

$(TS_BIN)/tsc:
	$(MAKE) -C $(TS_CLIENT) build

$(TS_CLIENT)/dist/index.js: $(shell find $(TS_CLIENT)/src -type f) $(TS_CLIENT)/package-lock.json
	$(MAKE) -C $(TS_CLIENT) build

agents/java/target/classpath: agents/java/pom.xml $(wildcard agents/java/src/main/java/*) agents/java/target/client
	$(MVN) -f agents/java compile dependency:build-classpath -Dmdep.outputFile=$(abspath $@)
	touch $@

agents/java/target/client: $(shell find $(CLIENTS)/java/client/src ../../proto -type f) $(CLIENTS)/java/pom.xml $(CLIENTS)/java/client/pom.xml
	$(MVN) -f $(CLIENTS)/java --projects client --also-make install
	mkdir -p $(@D) && touch $@

lint: lint-go lint-typescript lint-java

lint-go: $(STATICCHECK)
	@unformatted=$$(gofmt -l $(GO_PROGRAMS)) && test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	for program in $(GO_PROGRAMS); do \
	  (cd $$program && go vet -trimpath && GOFLAGS="$$(go env GOFLAGS) -trimpath" $(STATICCHECK)/staticcheck) || exit; done

$(STATICCHECK):
	$(MAKE) -C $(CLIENTS)/go $@

lint-typescript: agents/typescript/dist/agent.js vercel_ai/dist/sdk.js
	for program in agents/typescript vercel_ai; do \
	  (cd $$program && $(TS_BIN)/biome ci --error-on-warnings --indent-style=space --line-width=100 *.ts) || exit; done

lint-java: agents/java/target/client
	rm -rf agents/java/target/classes agents/java/target/classpath
	$(filter-out --quiet,$(MVN)) -f agents/java -Plint compile
