# make run and make test need only Go. make lint, make e2e and make dist also need the
# tools that .ci/tools installs.

export PATH := $(CURDIR)/.tools/bin:$(CURDIR)/.tools/env/bin:$(CURDIR)/internal/test/e2e/lambda/node_modules/.bin:$(PATH)

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
GO_FLAGS = -trimpath -ldflags "-X main.version=$(VERSION)"
HISTORIES ?= 100000

.PHONY: build run install dist image docs test lint e2e e2e-long vuln soak fuzz bench clean

build:
	CGO_ENABLED=0 go build $(GO_FLAGS) -o bin/kiln ./internal/cmd/kiln

run: build
	exec bin/kiln serve $(ARGS)

install:
	CGO_ENABLED=0 go install $(GO_FLAGS) ./internal/cmd/kiln

# A package's version must start with a digit, which a commit's name may not.
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
PACKAGE_VERSION = $(if $(filter v%,$(VERSION)),$(VERSION:v%=%),0.0.0+$(VERSION))

# The last release stays whole if this one fails. The functions go first, as a bad
# config fails them at once.
dist:
	@command -v goreleaser >/dev/null || { echo "make dist needs GoReleaser 2.11; .ci/tools installs it" >&2; exit 2; }
	rm -rf bin/functions
	$(MAKE) build-AddEntryFunction ARTIFACTS_DIR=bin/functions/add-entry
	$(MAKE) build-SequencerFunction ARTIFACTS_DIR=bin/functions/sequencer
	$(MAKE) build-WitnessFunction ARTIFACTS_DIR=bin/functions/witness
	umask 022; TZ=UTC VERSION="$(VERSION)" PACKAGE_VERSION="$(PACKAGE_VERSION)" PLATFORMS="$(PLATFORMS)" goreleaser release --snapshot --clean
	rm -rf dist
	mkdir dist
	cd bin/release && cp SHA256SUMS $$(awk '{ print $$2 }' SHA256SUMS) ../../dist

# Writes the container image to bin/image, as an OCI layout. PUSH names a registry's tag to push it to.
ARCHES = amd64 arm64
image:
	rm -rf bin/image bin/linux
	for arch in $(ARCHES); do \
	  CGO_ENABLED=0 GOOS=linux GOARCH=$$arch go build -trimpath -buildvcs=false -o bin/linux/$$arch \
	    -ldflags "-s -w -buildid= -X main.version=$(VERSION) -X main.inImage=yes" ./internal/cmd/kiln || exit; \
	done
	CGO_ENABLED=0 GOOS= GOARCH= go run -C internal/cmd/kiln/package/image -trimpath . -out "$(CURDIR)/bin/image" -version "$(VERSION)" -push "$(PUSH)" \
	  $(foreach arch,$(ARCHES),"$(arch)=$(CURDIR)/bin/linux/$(arch)")

# Writes docs/reference/commands.md from the commands' own help.
docs:
	go test -count=1 -vet=off -run '^TestTheCommandReference' ./internal/cmd/kiln -rewrite-reference

# The race detector needs a C compiler on Linux and Windows.
RACE = $(if $(filter 1 darwin,$(shell go env CGO_ENABLED GOOS)),-race)

# The race detector slows the simulation and the model most, so they run in part with
# it, and whole without. It would also have each program sleep a second at its exit.
test:
	$(if $(RACE),,@echo "No C compiler was found, so the tests run without the race detector.")
	GORACE="atexit_sleep_ms=0 $$GORACE" go test $(RACE) -short -vet=off ./...
	CGO_ENABLED=0 go test -trimpath -vet=off ./internal/test/sim ./internal/test/model

# Built as the programs are, the dependencies compile once for all three.
lint e2e e2e-long: export CGO_ENABLED = 0
lint e2e e2e-long: export GOFLAGS := $(shell go env GOFLAGS) -trimpath

lint:
	golangci-lint run ./...
	go vet -tags e2e,long ./...
	go vet -C internal/test/e2e/rekor/reference .
	cd internal/cmd/kiln/package/image && golangci-lint run --tests=false
	internal/explorer/node_modules/.bin/tsc -p internal/explorer
	cfn-lint template.yaml
	actionlint

e2e:
	go test -tags e2e -vet=off -count=1 -timeout 15m ./internal/test/e2e/...

e2e-long:
	go test -tags e2e,long -vet=off -count=1 -timeout 45m -parallel 4 -run '^TestLong' ./internal/test/e2e/lambda ./internal/test/e2e/replicas ./internal/test/e2e/ship

# This one needs to reach Go's vulnerability database.
vuln:
	go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./...

soak:
	go test -count=1 -timeout 0 -v -run '^Test(Histories|Moves|Failovers)$$' ./internal/test/sim -histories $(HISTORIES)

# Each fuzz target in turn, for FUZZTIME.
FUZZTIME ?= 30s
fuzz:
	@set -e; for package in $$(go list ./...); do \
	  for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
	    go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1x $$package; \
	  done; \
	done

# PEER holds the flags that name a peer and an earlier kiln, and PLOT a file to draw
# the plot in: see docs/design/performance.md.
bench: build
	go run ./internal/test/bench $(PEER)
	go test -count=1 -timeout 0 -v -run '^TestReport$$' ./internal/test/model -model . $(if $(PLOT),-plot $(abspath $(PLOT)))
	go test -tags e2e -count=1 -run '^$$' -bench BenchmarkFunctions -benchtime 1x ./internal/test/e2e/lambda

clean:
	rm -rf bin dist .aws-sam

# The Lambda functions. `sam build` runs build-<logical ID> with
# ARTIFACTS_DIR set, on a copy of this tree that has no .git. It shows standard
# error only if the build fails, so the config's warnings go to standard output.
# Its zip keeps the umask's modes, and Lambda uses the files as another user.

CONFIG ?= logs.yaml
# With a domain, the build fails unless each CT log's origin is on it.
KILN_DOMAIN ?=
# Not GOARCH itself: one left in the environment would deploy the wrong binary.
FUNCTION_GOARCH ?= arm64

.PHONY: build-AddEntryFunction build-SequencerFunction build-WitnessFunction deploy

build-AddEntryFunction: FUNCTION = add-entry
build-SequencerFunction: FUNCTION = sequencer
build-WitnessFunction: FUNCTION = witness
build-AddEntryFunction build-SequencerFunction build-WitnessFunction:
	@test -n "$(ARTIFACTS_DIR)" || { echo "$@ needs ARTIFACTS_DIR, the folder to build into; sam build sets it" >&2; exit 2; }
	CGO_ENABLED=0 GOOS= GOARCH= go run -trimpath ./internal/cmd/kiln check --config "$(CONFIG)" $(if $(KILN_DOMAIN),--domain "$(KILN_DOMAIN)") --pack "$(ARTIFACTS_DIR)" 2>&1
	CGO_ENABLED=0 GOOS=linux GOARCH=$(FUNCTION_GOARCH) go build -tags lambda.norpc -trimpath -buildvcs=false \
		-ldflags='-s -w -buildid=' -o "$(ARTIFACTS_DIR)/bootstrap" ./functions/$(FUNCTION)
	chmod -R u=rwX,go=rX "$(ARTIFACTS_DIR)"

# docs/guides/deploy.md explains these. Only the command line sets them, so that nothing
# left in the environment picks a stack. The environment then carries their quotes.
STACK =
REGION =
PARAMETERS =
CONFIRM = yes
export STACK REGION PARAMETERS

deploy:
	@command -v sam >/dev/null || { echo "make deploy needs the AWS SAM CLI; see docs/guides/deploy.md" >&2; exit 2; }
	@CONFIG="$(CONFIG)" FUNCTION_GOARCH=arm64 CGO_ENABLED=0 GOOS= GOARCH= go run -trimpath ./internal/cmd/deploy \
		-stack "$$STACK" -region "$$REGION" -parameters "$$PARAMETERS" $(if $(filter no,$(CONFIRM)),-confirm=false)

# This needs an AWS account, and costs money: see docs/guides/deploy.md. No other
# target depends on it. It runs a binary, as go run would pass no signal on.
RUN =
REMOVE =
export RUN REMOVE

.PHONY: smoke
smoke: export CGO_ENABLED = 0
smoke:
	@test -z "$$STACK$$PARAMETERS" || { echo "make smoke makes a stack of its own, and takes no STACK or PARAMETERS" >&2; exit 2; }
	@test -n "$$REMOVE" || command -v sam >/dev/null || { echo "make smoke needs the AWS SAM CLI; see docs/guides/deploy.md" >&2; exit 2; }
	@go build -trimpath -buildvcs=false -o bin/smoke/ ./internal/cmd/kiln ./internal/test/smoke
	@go test -trimpath -tags e2e -vet=off -c -o bin/smoke/suite ./internal/test/e2e/lambda
	@exec bin/smoke/smoke -kiln "$(CURDIR)/bin/smoke/kiln" -suite "$(CURDIR)/bin/smoke/suite" \
		-region "$$REGION" -run "$$RUN" -remove "$$REMOVE" $(if $(filter no,$(CONFIRM)),-confirm=false)
