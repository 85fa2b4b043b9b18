package shuffle_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/protocol/nodepb"
	"github.com/blockd/blockd/shuffle"
	"github.com/blockd/blockd/shuffle/node"
)

func TestFetchOfMixedKindsGoesOnPastFailures(t *testing.T) {
	bothWays(t, func(t *testing.T, asStreams bool) {
		e := start(t)
		large := strings.Repeat("large", 100_000)
		e.WriteMap(1, "a", "", large)
		must(t, e.Files.WriteMap(5, 1, []byte("other shuffle")))
		must(t, e.Files.WriteFile("rdd_2_3", []byte("rdd")))
		request := shuffle.Request{Executor: e.Executor, AsStreams: asStreams, Blocks: []shuffle.BlockID{
			shuffle.ShuffleBlock(0, 1, 0), shuffle.ShuffleBlock(0, 9, 0), shuffle.ShuffleBlock(0, 1, 1),
			shuffle.ShuffleBlock(5, 1, 0), shuffle.RDDBlock(9, 9), shuffle.RDDBlock(2, 3),
			shuffle.BatchBlock(0, 1, 0, 3), shuffle.ShuffleBlock(0, 1, 0),
		}}
		want := []string{"a", failed, "", "other shuffle", failed, "rdd", "a" + large, "a"}
		for _, request.Sizes = range [][]int64{nil, {1, 1 << 40, 0, -1, 3, 3, 1 << 40, 1}} {
			ids, got := collect(t, e.Client.Fetch(t.Context(), request))
			if !slices.Equal(ids, request.Blocks) || !slices.Equal(got, want) {
				t.Errorf("got %v holding %.20q", ids, got)
			}
		}
	})
}

func TestFetchOfMoreBlocksThanOneStreamNames(t *testing.T) {
	e := start(t)
	ids, want := writeBlocks(e, 1<<14+10, 4)
	if _, got := collect(t, e.Client.Fetch(t.Context(), shuffle.Request{Executor: e.Executor, Blocks: ids})); !slices.Equal(got, want) {
		t.Errorf("got %d blocks, but not the %d that were written", len(got), len(want))
	}
}

func TestConcurrentFetchesShareAClient(t *testing.T) {
	e := start(t)
	ids, contents := writeBlocks(e, 8, 100<<10)
	var fetches sync.WaitGroup
	for i := range 4 * len(ids) {
		fetches.Go(func() { e.Want(ids[i%len(ids)], contents[i%len(ids)]) })
	}
	fetches.Wait()
}

func TestUnknownExecutorFailsEachBlock(t *testing.T) {
	e := start(t)
	ids, _ := writeBlocks(e, 2, 1)
	e.ID = "unknown"
	if _, got := collect(t, e.Client.Fetch(t.Context(), shuffle.Request{Executor: e.Executor, Blocks: ids})); !slices.Equal(got, []string{failed, failed}) {
		t.Errorf("got %q", got)
	}
	e.WantFailure(ids[0], "not registered")
}

func TestSenselessFetchFailsAtOnce(t *testing.T) {
	c := testnode.NewClient(t, shuffle.Config{})
	for want, request := range map[string]shuffle.Request{
		"no valid Kind":            {Blocks: []shuffle.BlockID{{}}},
		"2 sizes were given for 1": {Blocks: []shuffle.BlockID{shuffle.RDDBlock(0, 0)}, Sizes: []int64{1, 2}},
	} {
		if err := onlyError(t, c.Fetch(t.Context(), request)); !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBlocksMayBeLeftUnreadOrHalfRead(t *testing.T) {
	bothWays(t, func(t *testing.T, asStreams bool) {
		e := start(t)
		ids, contents := writeBlocks(e, 6, 300<<10)
		seen := 0
		for block, err := range e.Client.Fetch(t.Context(), shuffle.Request{Executor: e.Executor, Blocks: ids, AsStreams: asStreams}) {
			must(t, err)
			part := make([]byte, seen%2*1000)
			if _, err := io.ReadFull(block, part); err != nil || !strings.HasPrefix(contents[seen], string(part)) {
				t.Errorf("%v starts wrong: %v", block.ID, err)
			}
			seen++
		}
		if seen != len(ids) {
			t.Errorf("got %d blocks", seen)
		}
	})
}

func TestLeavingEarlyFreesBothEnds(t *testing.T) {
	bothWays(t, func(t *testing.T, asStreams bool) {
		n := testnode.Start(t, node.Config{})
		e := n.Executor(t, "0")
		e.Client.Close()
		e.Client = testnode.NewClient(t, shuffle.Config{Transport: client.Config{MaxTransfers: 1}})
		ids, contents := writeBlocks(e, 10, 1<<20)
		var kept *shuffle.Block
		for block, err := range e.Client.Fetch(t.Context(), shuffle.Request{Executor: e.Executor, Blocks: ids, AsStreams: asStreams}) {
			must(t, err)
			kept = block
			break
		}
		if late, err := io.ReadAll(kept); err == nil {
			t.Errorf("a block that outlived its loop gave %d bytes", len(late))
		}
		wiretest.Eventually(t, "the node lets go", func() bool {
			status := n.Status()
			return status.Connections == 0 && status.Budget(nodepb.ConnectionMemory).Used == 0
		})
		e.Want(ids[9], contents[9])
	})
}

func TestCancellingEndsAFetchInMidBlock(t *testing.T) {
	e := start(t)
	ids, _ := writeBlocks(e, 8, 4<<20)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for block, err := range e.Client.Fetch(ctx, shuffle.Request{Executor: e.Executor, Blocks: ids}) {
		cancel()
		if last = err; err == nil {
			_, last = io.Copy(io.Discard, block)
		}
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("the fetch ended with %v", last)
	}
}
