TAGS      := spark,faults,ops
FUZZ_TIME ?= 20s
SOAK_TIME ?= 10m
LINTER     = $(shell go tool -modfile=tools/lint.mod -n golangci-lint)

.PHONY: build test test-race test-spark test-faults soak fuzz bench vet lint check

build: ## The daemon, as bin/blockd
	CGO_ENABLED=0 go build -o bin/ ./cmd/blockd

test: ## What needs only Go and git
	go test ./...

test-race: ## The same under the race detector, and each microbenchmark once
	go test -race -shuffle=on -bench=. -benchtime=1x ./...
	$(MAKE) -C benchmarks test

test-spark: ## Real Spark jobs; needs Java 17, and SPARK_HOME or micromamba
	go test -tags spark -count=1 -timeout 30m -v ./test/spark/...

test-faults: ## Floods, restarts and hung disks; needs Linux, root and FUSE
	go test -tags faults -count=1 -timeout 20m ./test/faults/...

soak: ## The chaos test, for SOAK_TIME
	go test -count=1 -timeout 0 -v ./test/chaos -chaos.for=$(SOAK_TIME)

fuzz: ## Every fuzz target, for FUZZ_TIME each
	@set -e; git grep -o '^func Fuzz[A-Za-z0-9]*' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		echo "$$file: $$target"; \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) "./$$(dirname "$$file")"; \
	done

bench: ## blockd against Spark's service; rewrites the figures in docs/performance.md
	$(MAKE) -C benchmarks bench

vet: ## Also for the other systems that blockd builds on
	go vet -tags $(TAGS) ./...
	GOOS=darwin GOARCH=arm64 go vet ./...
	GOARCH=386 go vet ./...
	cd benchmarks && go vet ./...

lint:
	$(LINTER) run ./...
	cd benchmarks && $(LINTER) run ./...
	go mod tidy -diff
	cd benchmarks && go mod tidy -diff

check: vet lint test test-race test-faults test-spark ## All that CI runs
