# The part of `make breaking RELEASE=<commit>` that is the same for every client.
# $(RELEASED) is a copy of that commit's clients/ and proto/, taken from git history.

ifneq ($(filter breaking,$(MAKECMDGOALS)),)
RELEASE_COMMIT := $(shell git rev-parse --verify --quiet '$(RELEASE)^{commit}')
ifeq ($(RELEASE_COMMIT),)
$(error RELEASE must name a commit in this clone's history, and "$(RELEASE)" does not)
endif
endif

RELEASED := $(abspath ../../.tools/released-clients/$(RELEASE_COMMIT))

# The folder gets its name last, so that an interrupted run leaves no partial copy in use.
$(RELEASED):
	mkdir -p $@.partial
	git -C ../.. archive --output=$@.tar $(RELEASE_COMMIT) clients proto
	tar -xf $@.tar -C $@.partial
	rm $@.tar
	mv $@.partial $@
