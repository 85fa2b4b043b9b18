package shuffle_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/relay"
	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/shuffle"
)

// throughRelay sends e's later requests through a relay. Its client may have
// only one transfer at a time, so that a connection it forgets to release shows.
func throughRelay(t *testing.T, e *testnode.Executor, retryFor time.Duration, plan func(int) int64) *relay.Relay {
	r := relay.Start(t, e.Addr, plan)
	e.Addr = r.Addr
	e.Client = testnode.NewClient(t, shuffle.Config{RetryFor: retryFor, Transport: client.Config{MaxTransfers: 1}})
	return r
}

func TestRetryAsksOnlyForWhatIsMissing(t *testing.T) {
	bothWays(t, func(t *testing.T, asStreams bool) {
		const count, size, cuts = 100, 1000, 4
		e := start(t)
		ids, want := writeBlocks(e, count, size)
		r := throughRelay(t, e, wiretest.Patience, relay.CutAfter(0, 20, 30*size, 30*size))
		gotIDs, got := collect(t, e.Client.Fetch(t.Context(), shuffle.Request{Executor: e.Executor, Blocks: ids, AsStreams: asStreams}))
		if !slices.Equal(gotIDs, ids) || !slices.Equal(got, want) {
			t.Errorf("got %v, and want each block whole and once", gotIDs)
		}
		const framing = 64
		if most := int64((count + cuts) * (size + framing)); r.Connections() != cuts+1 || r.Delivered() > most {
			t.Errorf("%d connections carried %d bytes; want %d, and at most %d", r.Connections(), r.Delivered(), cuts+1, most)
		}
	})
}

func TestLargeBlockResumesInItsMiddle(t *testing.T) {
	bothWays(t, func(t *testing.T, asStreams bool) {
		const size = 1 << 20
		e := start(t)
		ids, want := writeBlocks(e, 3, size)
		// In the second block; while skipping its start; further on; not again; in the third.
		r := throughRelay(t, e, wiretest.Patience, relay.CutAfter(size+size/2, size/4, size*3/4, relay.Whole, size/2))
		gotIDs, got := collect(t, e.Client.Fetch(t.Context(), shuffle.Request{Executor: e.Executor, Blocks: ids, AsStreams: asStreams}))
		if !slices.Equal(gotIDs, ids) || !slices.Equal(got, want) || r.Connections() != 5 {
			t.Errorf("got %v over %d connections, and want each block whole and once", gotIDs, r.Connections())
		}
	})
}

func TestFetchAllResumesABlockWhileOthersWaitForItsConnection(t *testing.T) {
	const size = 1 << 20
	e := start(t)
	ids, want := writeBlocks(e, 3, size)
	throughRelay(t, e, wiretest.Patience, relay.CutAfter(size/2))
	var requests []shuffle.Request
	for _, id := range ids {
		requests = append(requests, shuffle.Request{Executor: e.Executor, Blocks: []shuffle.BlockID{id}})
	}
	ctx, cancel := context.WithTimeout(t.Context(), wiretest.Patience)
	defer cancel()
	_, got := collect(t, e.Client.FetchAll(ctx, requests, size))
	slices.Sort(got)
	slices.Sort(want)
	wiretest.Equal(t, "each block came whole and once", slices.Equal(got, want), true)
}

func TestBlockThatChangesBetweenAttemptsFails(t *testing.T) {
	const size = 1 << 20
	original := sparkfiles.Content(1, size)
	for name, replacement := range map[string][]byte{
		"same size":  sparkfiles.Content(2, size),
		"same start": append(original[:size:size], 0),
	} {
		t.Run(name, func(t *testing.T) {
			e := start(t)
			must(t, e.Files.WriteFile("rdd_0_0", original))
			throughRelay(t, e, wiretest.Patience, relay.CutAfter(size/2))
			request := shuffle.Request{Executor: e.Executor, Blocks: []shuffle.BlockID{shuffle.RDDBlock(0, 0)}}
			var read error
			for block, err := range e.Client.Fetch(t.Context(), request) {
				must(t, err)
				_, err = io.ReadFull(block, make([]byte, 1000))
				must(t, errors.Join(err, e.Files.WriteFile("rdd_0_0", replacement)))
				_, read = io.Copy(io.Discard, block)
				if _, again := block.Read(make([]byte, 1)); !errors.Is(again, read) {
					t.Errorf("reading on gives %v", again)
				}
			}
			if !errors.Is(read, shuffle.ErrChanged) {
				t.Errorf("got %v", read)
			}
			e.Want(request.Blocks[0], string(replacement))
		})
	}
}

func TestBlockThatVanishesBetweenAttemptsFails(t *testing.T) {
	e := start(t)
	ids, _ := writeBlocks(e, 1, 1<<20)
	throughRelay(t, e, wiretest.Patience, func(n int) int64 {
		if n > 0 {
			_ = os.Remove(e.Files.Path(sparkfiles.DataName(0, 1))) // the test shows whether it went
		}
		return 500_000
	})
	e.WantFailure(ids[0], "no such file")
}

func TestRetriesEnd(t *testing.T) {
	for name, allowance := range map[string]int64{"before a block": 0, "in mid-block": 500_000} {
		t.Run(name, func(t *testing.T) {
			e := start(t)
			ids, _ := writeBlocks(e, 1, 1<<20)
			throughRelay(t, e, 30*time.Millisecond, func(int) int64 { return allowance })
			_, err := e.Read(ids[0])
			if !errors.Is(err, net.ErrClosed) || !strings.Contains(err.Error(), ids[0].String()) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestNegativeRetryForMeansOneAttempt(t *testing.T) {
	e := start(t)
	r := throughRelay(t, e, -1, relay.CutAfter(0))
	if _, err := e.Read(shuffle.RDDBlock(0, 0)); !errors.Is(err, net.ErrClosed) || r.Connections() != 1 {
		t.Errorf("got %v after %d attempts", err, r.Connections())
	}
}

func TestCallsAreRepeatedButRefusalsAreNot(t *testing.T) {
	e := start(t)
	r := throughRelay(t, e, wiretest.Patience, relay.CutAfter(0, 10))
	must(t, e.Register())
	if _, err := e.Client.LocalDirs(t.Context(), e.Addr, "unknown"); err == nil || r.Connections() != 3 {
		t.Errorf("got %v after %d connections", err, r.Connections())
	}
}
