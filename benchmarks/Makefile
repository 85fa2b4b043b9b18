# make bench                                      every row; rewrites ../docs/performance.md and .svg
# make bench ARGS='--rows 1k --servers blockd'    a part; leaves the documents alone
# make bench ARGS=--help

.PHONY: bench test

bench:
	go run ./cmd/bench $(ARGS)

test:
	go vet ./...
	go test -race ./...
