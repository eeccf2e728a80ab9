# Maven fetches what each target needs. `test` starts `memorystore` from PATH.

MVN := mvn --batch-mode --no-transfer-progress
TOOLS := $(abspath ../../.tools/java)
STUBS := client/src/main/java

# Stubs refuse a protobuf runtime older than their generator, and applications pin their own.
PROTOC_VERSION := 4.33.2
GRPC_VERSION := $(shell sed -n 's|.*<grpc.version>\(.*\)</grpc.version>|\1|p' pom.xml)
PLATFORM := $(shell uname -sm | sed 's/Linux /linux-/; s/Darwin /osx-/; s/arm64/aarch_64/; s/aarch64/aarch_64/')
PROTOC := $(TOOLS)/protoc-$(PROTOC_VERSION)-$(PLATFORM).exe
PROTO_INCLUDES := $(TOOLS)/include-$(PROTOC_VERSION)
GRPC_PLUGIN := $(TOOLS)/protoc-gen-grpc-java-$(GRPC_VERSION)-$(PLATFORM).exe

.PHONY: build test lint proto

build:  ## Both artifacts, into the local Maven repository
	$(MVN) --quiet --projects client,spring-ai --also-make install

test:  ## ARGS=-Dtest=OutageTest runs one class
	$(MVN) install $(ARGS)

lint:
	$(MVN) -Plint clean test-compile

proto: $(PROTOC) $(GRPC_PLUGIN) $(PROTO_INCLUDES)
	rm -rf $(STUBS)/io/memorystore/v1
	$(PROTOC) -I../../proto -I$(PROTO_INCLUDES) --java_out=$(STUBS) \
	  --plugin=protoc-gen-grpc-java=$(GRPC_PLUGIN) --grpc-java_out=$(STUBS) \
	  ../../proto/memorystore/v1/*.proto

$(PROTOC): ARTIFACT := com.google.protobuf:protoc:$(PROTOC_VERSION)
$(GRPC_PLUGIN): ARTIFACT := io.grpc:protoc-gen-grpc-java:$(GRPC_VERSION)
$(PROTOC) $(GRPC_PLUGIN):
	$(MVN) --quiet --non-recursive dependency:copy -DoutputDirectory=$(@D) \
	  -Dartifact=$(ARTIFACT):exe:$(PLATFORM)
	chmod +x $@

$(PROTO_INCLUDES):
	$(MVN) --quiet --non-recursive dependency:unpack -DoutputDirectory=$@ \
	  -Dartifact=com.google.protobuf:protobuf-java:$(PROTOC_VERSION) \
	  -Dmdep.unpack.includes='**/*.proto' -Dmdep.overWriteReleases=true
