package shuffle_test

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"iter"
	"testing"

	"go.uber.org/goleak"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/shuffle"
	"github.com/blockd/blockd/shuffle/node"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless the command line names another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

var must = wiretest.Must

func start(t *testing.T) *testnode.Executor {
	t.Helper()
	return testnode.Start(t, node.Config{}).Executor(t, "0")
}

// writeBlocks writes a map of count different blocks.
func writeBlocks(e *testnode.Executor, count, size int) (ids []shuffle.BlockID, contents []string) {
	for i := range count {
		ids = append(ids, shuffle.ShuffleBlock(0, 1, int32(i)))
		contents = append(contents, string(sparkfiles.Content(uint64(i), size)))
	}
	e.WriteMap(1, contents...)
	return ids, contents
}

// failed stands for the content of a block that was yielded as a BlockError.
const failed = "(failed)"

// collect reads a whole fetch, which must not end in an error.
func collect(t *testing.T, blocks iter.Seq2[*shuffle.Block, error]) (ids []shuffle.BlockID, contents []string) {
	t.Helper()
	for block, err := range blocks {
		if failure, ok := errors.AsType[*shuffle.BlockError](err); ok {
			ids, contents = append(ids, failure.ID), append(contents, failed)
			continue
		}
		must(t, err)
		var content bytes.Buffer
		if n, err := io.Copy(&content, block); err != nil || n != block.Size {
			t.Fatalf("read %d of %d bytes: %v", n, block.Size, err)
		}
		ids, contents = append(ids, block.ID), append(contents, content.String())
	}
	return ids, contents
}

// onlyError returns the error of a fetch that must yield nothing else.
func onlyError(t *testing.T, blocks iter.Seq2[*shuffle.Block, error]) (only error) {
	t.Helper()
	for block, err := range blocks {
		if block != nil || only != nil {
			t.Fatalf("got %v, %v after %v", block, err, only)
		}
		only = err
	}
	if only == nil {
		t.Fatal("the fetch did not fail")
	}
	return only
}

func bothWays(t *testing.T, test func(t *testing.T, asStreams bool)) {
	t.Run("chunks", func(t *testing.T) { test(t, false) })
	t.Run("streams", func(t *testing.T) { test(t, true) })
}
