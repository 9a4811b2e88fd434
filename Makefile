GO    ?= go
TAGS  := integration,interop,soak
BENCH ?= Durable|SideBySide
FUZZ  ?= .
FUZZTIME ?= 5m
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --always --dirty 2>/dev/null || echo devel)

LINUX_TOOLS := git curl strace mount unshare:util-linux nsenter:util-linux ip:iproute2 krb5kdc:krb5-kdc kadmin.local:krb5-admin-server

# Fails, naming every tool of the list that is not on PATH. An entry is tool or tool:where-to-get-it.
define require
@missing=0; for entry in $(1); do \
	PATH="$$PATH:/usr/sbin" command -v "$${entry%%:*}" >/dev/null || { echo "$@ needs $${entry%%:*}: install $${entry#*:}" >&2; missing=1; }; \
done; exit $$missing
endef

.PHONY: build dist image cluster test test-all interop soak fuzz vet lint bench

build: ## the broker, as ./millrace
	CGO_ENABLED=0 $(GO) build -trimpath -o millrace ./cmd/millrace

dist: ## an archive for each of PLATFORMS, and their checksums, in dist/
	@GO='$(GO)' .ci/dist '$(VERSION)' $(PLATFORMS)

image: ## the container image, as millrace:latest
	$(call require,docker)
	docker build --build-arg VERSION='$(VERSION)' -f deploy/Dockerfile -t millrace .

cluster: build ## three brokers on loopback, until Ctrl-C
	@exec test/local-cluster.sh

test: ## everything that needs Go alone
	$(GO) test ./...

test-all: test ## that, again under the race detector with fewer random histories, then the tests that start real processes
	$(call require,cc:gcc java:default-jdk-headless mvn:maven kcat python3:python3-venv node:nodejs npm chromium $(if $(filter Linux,$(shell uname)),$(LINUX_TOOLS)))
	GORACE=atexit_sleep_ms=0 $(GO) test -race -short ./...
	$(GO) test -tags integration -p 1 -count 1 -timeout 25m ./test/...

interop: ## other projects' own test suites, and Kafka's applications and tools (Linux)
	$(call require,java:default-jdk-headless mvn:maven jq unshare:util-linux ip:iproute2)
	$(GO) test -tags interop -v -count 1 -timeout 60m -run Suite ./test/interop
	$(GO) test -tags interop -v -count 1 -timeout 20m ./test/interop/apps
	$(GO) test -tags integration,interop -v -count 1 -timeout 20m -run Kafka28 ./test/interop/swap
	$(GO) test -tags integration,interop -v -count 1 -timeout 20m -run 'Layout|NotRestarted' ./test/interop/adopt

soak: ## 5,000 simulated seeds, 500 faults on each store, power cuts, planted bugs, faults under the race detector, and 20 minutes of load (Linux, as root)
	$(call require,cc:gcc java:default-jdk-headless mvn:maven mkfs.ext4:e2fsprogs mkfs.xfs:xfsprogs mkfs.btrfs:btrfs-progs $(LINUX_TOOLS))
	@[ "$$(id -u)" = 0 ] || { echo "soak needs root, for its loop devices" >&2; exit 1; }
	$(GO) test -v -count 1 -timeout 1h ./server/internal/simulation -seeds 5000
	$(GO) test -tags integration,soak -v -count 1 -parallel 3 -timeout 3h ./test/faults

fuzz: ## each fuzz target in turn, or those that match FUZZ=pattern, for FUZZTIME each
	@failed=; for entry in $$(grep -rEo --include='*_test.go' --exclude-dir='.?*' '^func Fuzz[A-Za-z0-9_]*' . | sed 's/func //' | sort); do \
		package=$${entry%/*}; target=$${entry##*:}; \
		echo "$$target" | grep -Eq '$(FUZZ)' || continue; \
		echo "== $$package $$target"; \
		$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$package || failed="$$failed $$package:$$target"; \
	done; [ -z "$$failed" ] || { echo "failed:$$failed" >&2; exit 1; }

vet: ## go vet, for the code of both platforms
	GOOS=linux $(GO) vet -tags $(TAGS) ./...
	GOOS=darwin $(GO) vet -tags $(TAGS) ./...
	cd bench/rivals && CGO_ENABLED=0 $(GO) vet ./...

lint: vet
	$(call require,golangci-lint)
	golangci-lint run ./...
	cd bench/rivals && CGO_ENABLED=0 golangci-lint run ./...

bench: ## Millrace beside Apache Kafka, into docs/performance.md; BENCH=Durable is the first tables alone, and BENCH=. runs the other comparisons too (Linux)
	$(call require,java:default-jdk-headless mvn:maven)
	$(GO) test -tags integration -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 0 ./test/compare -write $(BENCHFLAGS)
