package node_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/protocol/blockmsg"
	"github.com/blockd/blockd/shuffle"
	"github.com/blockd/blockd/shuffle/node"
)

// afterCaching runs a test whose map 1 holds "aa" and "bbbb", and has been
// fetched: once with its descriptor still open, and once with it closed.
func afterCaching(t *testing.T, test func(t *testing.T, e *testnode.Executor)) {
	for name, c := range map[string]struct{ descriptors, crowd int }{"roomy": {}, "few descriptors": {40, 20}} {
		t.Run(name, func(t *testing.T) {
			e := testnode.Start(t, node.Config{Descriptors: c.descriptors}).Executor(t, "0")
			crowd := func() {
				for mapID := range int64(c.crowd) {
					e.WriteMap(100+mapID, "x")
					e.Want(block(100+mapID, 0), "x")
				}
			}
			crowd()
			e.WriteMap(1, "aa", "bbbb")
			e.Want(block(1, 1), "bbbb")
			crowd()
			test(t, e)
		})
	}
}

func TestReplacedOutputIsServedAnew(t *testing.T) {
	afterCaching(t, func(_ *testing.T, e *testnode.Executor) {
		for _, partitions := range [][]string{{"cc", "dddd"}, {"eeee", "ff"}, {"", "g", "h"}} {
			e.WriteMap(1, partitions...)
			for reduce, want := range partitions {
				e.Want(block(1, int32(reduce)), want)
			}
		}
	})
}

func TestOutputRemovedByItsExecutorFails(t *testing.T) {
	afterCaching(t, func(t *testing.T, e *testnode.Executor) {
		must(t, os.Remove(e.Files.Path(dataName)))
		e.WantFailure(block(1, 1), "no such file")
	})
}

func TestOutputMovedAwayFails(t *testing.T) {
	afterCaching(t, func(t *testing.T, e *testnode.Executor) {
		path := e.Files.Path(dataName)
		wiretest.Eventually(t, "the file is missed", func() bool {
			// Only the change time tells, and it may tick coarsely.
			must(t, os.Rename(path, path+".old"))
			path += ".old"
			_, err := e.Read(block(1, 1))
			return err != nil
		})
	})
}

func TestOutputCutShortInPlaceFails(t *testing.T) {
	afterCaching(t, func(t *testing.T, e *testnode.Executor) {
		must(t, os.Truncate(e.Files.Path(dataName), 4))
		e.WantFailure(block(1, 1), "has 4 bytes")
	})
}

func TestNewIndexIsNotUsedWithOldData(t *testing.T) {
	afterCaching(t, func(t *testing.T, e *testnode.Executor) {
		must(t, e.Files.WriteFile(indexName, sparkfiles.Index(0, 1, 3)))
		// Until the commit ends, the old pair is still a right answer.
		wiretest.Eventually(t, "the new index is seen", func() bool {
			got, err := e.Read(block(1, 1))
			if err == nil && string(got) != "bbbb" {
				t.Fatalf("got %q", got)
			}
			return err != nil
		})
		e.WantFailure(block(1, 1), "being replaced")
		must(t, os.Remove(e.Files.Path(dataName)))
		e.WantFailure(block(1, 1), "no such file")
		must(t, e.Files.WriteFile(dataName, []byte("cdd")))
		e.Want(block(1, 1), "dd")
	})
}

func TestOutputReplacedWithinAStream(t *testing.T) {
	n, e := start(t)
	e.WriteMap(1, "aa", "bbbb")
	w := dial(t, n.Addr)
	stream := answer[*blockmsg.StreamHandle](w, fetchBlocks(false, []int64{1}, []int32{0, 1})).StreamID
	for index, want := range []string{"aa", "dd"} {
		w.Send(protocol.ChunkFetchRequest{Chunk: protocol.ChunkID{Stream: stream, Index: int32(index)}}, nil)
		if got := w.receive(); got != (reply{text: want}) {
			t.Errorf("chunk %d is %+v, want %q", index, got, want)
		}
		e.WriteMap(1, "cccc", "dd")
	}
}

func TestReplacedRDDBlockIsServedAnew(t *testing.T) {
	_, e := start(t)
	for _, want := range []string{"one", "two", "three"} {
		must(t, e.Files.WriteFile("rdd_0_0", []byte(want)))
		e.Want(shuffle.RDDBlock(0, 0), want)
	}
}

func TestCommitsDuringFetchesNeverMixVersions(t *testing.T) {
	afterCaching(t, func(t *testing.T, e *testnode.Executor) {
		// No two versions have the same size, and each partition says which it is.
		version := func(v int) (first, second string) { return strings.Repeat("-", v), fmt.Sprintf("<%06d>", v) }
		commit := func(v int) {
			first, second := version(v)
			e.WriteMap(1, first, second)
			e.Want(block(1, 1), second)
		}
		commit(0)
		done := make(chan struct{})
		var readers sync.WaitGroup
		defer readers.Wait()
		defer close(done)
		for range 2 {
			readers.Go(func() {
				for {
					select {
					case <-done:
						return
					default:
					}
					if got, err := e.Read(block(1, 1)); err == nil && (len(got) != 8 || got[0] != '<' || got[7] != '>') {
						t.Errorf("got %q", got)
					}
				}
			})
		}
		for v := range 200 {
			commit(v + 1)
		}
	})
}
