PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# For example: make test TESTS=./internal/e2e TESTFLAGS='-v -run TestScript/caddy'
TESTS ?= ./...
TESTFLAGS ?=
# For example: make unit UNIT_TESTS=./state/...
UNIT_TESTS ?= $(filter-out %/internal/e2e,$(shell go list ./...))
# For example: make bench BENCHFLAGS='-rows later -tools kpkg -trace'
BENCHFLAGS ?=
# What `make dist` builds for; "host" is this machine.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
# Where the krew manifest says that the archives are. kpkg has no public host, so set this to yours.
DIST_URL ?= https://example.invalid/kpkg/$(VERSION)

# Every go command below gets the same settings, so that they share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(GOFLAGS)) -trimpath

ifneq ($(KPKG_TEST_KUBECONFIG),)
override KPKG_TEST_KUBECONFIG := $(if $(filter /%,$(firstword $(KPKG_TEST_KUBECONFIG))),,$(CURDIR)/)$(KPKG_TEST_KUBECONFIG)
export KPKG_TEST_KUBECONFIG
endif

# Aligning functions to 16 bytes, and not 32, saves 0.7 MB.
LINK_FLAGS := -s -w -funcalign=16 -X kpkg.dev/kpkg/cmd.version=$(VERSION)
# The names by which kubectl finds the plugins and their completion.
PLUGINS := kubectl-kpkg kubectl-install kubectl_complete-kpkg kubectl_complete-install
# The tests of hooks in which wazero compiles a Go program, or interprets it at length. Under the race detector that takes minutes.
RACE_SKIP := ^TestRuntimes$$/^(interpreted|compiled)$$|^Test(SlowProgramMoves|CacheServesLater|LargeInputIsCompiled|FirstUseIsCompiled|Transcript|Saved|OnlyCalled|DescribeRefusals)
CLUSTER := internal/testcluster/cluster
BINDIR := $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))/bin

.PHONY: build base install dist image unit test test-full bench lint cross generate demo cluster cluster-down clean

build: base
	go build -tags base -ldflags '$(LINK_FLAGS)' -o bin/kpkg ./cmd/kpkg

base:
	go run ./internal/tools/mkbase

install: build
	install -d "$(BINDIR)"
	install -m 755 bin/kpkg "$(BINDIR)/kpkg"
	for name in $(PLUGINS); do ln -sf kpkg "$(BINDIR)/$$name" || exit; done

dist: base
	go run ./internal/tools/dist -version '$(VERSION)' -ldflags '$(LINK_FLAGS)' -plugins '$(PLUGINS)' -platforms '$(PLATFORMS)' -url '$(DIST_URL)'

# Writes dist/kpkg-image.tar and, if IMAGE is set, pushes it there. GOARCH chooses the architecture.
image:
	GOARCH= go run ./internal/tools/mkbase
	GOOS=linux go build -tags base -ldflags '$(LINK_FLAGS)' -o dist/image/kpkg ./cmd/kpkg
	GOARCH= go run ./internal/tools/mkimage -binary dist/image/kpkg -o dist/kpkg-image.tar -push '$(IMAGE)'

# The race detector needs cgo, and by default sleeps for a second at each exit. `make test` runs what this skips.
unit:
	@CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -short -vet=off -count=1 -skip '$(RACE_SKIP)' $(TESTFLAGS) $(UNIT_TESTS)

# -count=1: go can't know that the cluster has changed.
test: build
	CI=true $(CLUSTER) run go test -count=1 -timeout 40m $(TESTFLAGS) $(TESTS)

# Every tier, with the tests and builds that are too slow for CI.
test-full: build unit cross
	CI=true KPKG_TEST_FULL=true $(CLUSTER) run go test -count=1 -timeout 180m $(TESTFLAGS) $(TESTS)

# The figures are always those of the test cluster.
bench: build
	go build -o bin/bench ./internal/tools/bench
	@KPKG_TEST_KUBECONFIG= $(CLUSTER) run bin/bench $(BENCHFLAGS)

lint: build
	go vet -tags base ./...
	.ci/golangci-lint run

cross: build
	GOOS=darwin GOARCH=arm64 go build -tags base -o /dev/null ./cmd/kpkg
	GOOS=windows GOARCH=amd64 go build -tags base -o /dev/null ./cmd/kpkg

generate:
	go generate ./...

demo: build
	@internal/testcluster/demo bin/kpkg

cluster:
	@$(CLUSTER) up
	@echo 'The cluster is up. To use it in this shell: eval "$$($(CLUSTER) env)"'

cluster-down:
	@$(CLUSTER) down

clean:
	rm -rf bin dist
