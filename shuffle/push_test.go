package shuffle_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"math"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/relay"
	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/protocol/blockmsg"
	"github.com/blockd/blockd/shuffle"
	"github.com/blockd/blockd/shuffle/node"
)

// gone is the address of a merger that mergingClient cannot connect to.
const gone = "gone"

func mergingClient(t *testing.T) *shuffle.Client {
	dial := func(ctx context.Context, addr string) (net.Conn, error) {
		if addr == gone {
			return nil, syscall.ECONNREFUSED
		}
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	// Longer than any test may take: nothing here may wait for a merger to return.
	return testnode.NewClient(t, shuffle.Config{RetryFor: math.MaxInt64 / 2, Transport: client.Config{Dial: dial}})
}

func smallBlocks(count int) [][]byte { return slices.Repeat([][]byte{[]byte("block")}, count) }

func TestPartitionsAreSharedOutAmongMergers(t *testing.T) {
	c, ctx := mergingClient(t), wiretest.Context(t)
	first, second := startFaultyMerger(t, script{}), startFaultyMerger(t, script{})
	merge := shuffle.Merge{Shuffle: 3, ID: 2, Partitions: 7, Mergers: []string{first.addr, gone, second.addr}}
	blocks := smallBlocks(7)
	blocks[0], blocks[1], blocks[6] = nil, make([]byte, 1<<20), make([]byte, 1<<20+1)
	for mapID := range int64(2) {
		taken, err := c.Push(ctx, merge, mapID, blocks)
		wiretest.Equal(t, "the merger that failed", wiretest.ErrorAs[*client.DialError](t, err).Addr, gone)
		wiretest.Equal(t, "taken", taken, 3)
	}

	merged, err := c.Finalize(ctx, merge)
	wiretest.ErrorIs(t, err, syscall.ECONNREFUSED)
	var sent bytes.Buffer
	must(t, gob.NewEncoder(&sent).Encode(merged))
	merged = nil
	must(t, gob.NewDecoder(&sent).Decode(&merged))
	for reduce, addr := range []string{"", first.addr, first.addr, "", "", second.addr, ""} {
		want := shuffle.Merged{}
		if addr != "" {
			wiretest.Equal(t, "maps", merged[reduce].Maps.String(), "{0,1}")
			want = shuffle.Merged{
				Addr: addr, Shuffle: 3, MergeID: 2, Reduce: int32(reduce), Maps: merged[reduce].Maps, Size: 2 * int64(len(blocks[reduce])),
			}
		}
		wiretest.Equal(t, "merged", merged[reduce], want)
	}

	wiretest.ErrorIs(t, c.RemoveMerged(ctx, merge), syscall.ECONNREFUSED)
	removal := blockmsg.RemoveShuffleMerge{AppID: testnode.App, AppAttemptID: -1, ShuffleID: 3, ShuffleMergeID: 2}
	for _, m := range []*faultyMerger{first, second} {
		prepared, _ := m.counts()
		wiretest.Equal(t, "preparations", prepared, 1)
		wiretest.Eventually(t, "the merger is told", func() (told bool) {
			m.locked(func() { told = len(m.removed) == 1 && *m.removed[0] == removal })
			return told
		})
	}
}

func TestPushHeedsEachAnswer(t *testing.T) {
	const blocks, odd = 5000, 10 // more than are ever in flight
	for name, test := range map[string]struct {
		code    blockmsg.PushCode
		failure fault
		taken   int
		stops   bool
	}{
		"success":           {blockmsg.PushSuccess, sound, blocks, false},
		"collision":         {blockmsg.PushCollision, sound, blocks - 1, false},
		"broken connection": {blockmsg.PushSuccess, hangsUp, blocks, false},
		"too late":          {blockmsg.PushTooLate, sound, odd, true},
		"stale":             {blockmsg.PushStale, sound, odd, true},
		"too old attempt":   {blockmsg.PushTooOldAttempt, sound, odd, true},
		"refusal":           {blockmsg.PushCollision, refuses, odd, true},
	} {
		t.Run(name, func(t *testing.T) {
			seen := 0
			m := startFaultyMerger(t, script{push: func(*blockmsg.PushBlockStream) (blockmsg.PushCode, fault) {
				if seen++; seen == odd+1 {
					return test.code, test.failure
				}
				return blockmsg.PushSuccess, sound
			}})
			merge := shuffle.Merge{Partitions: blocks, Mergers: []string{m.addr}}
			taken, err := mergingClient(t).Push(wiretest.Context(t), merge, 0, smallBlocks(blocks))
			_, pushes := m.counts()
			if taken != test.taken && test.failure != refuses { // a refusal may overtake other answers
				t.Errorf("%d blocks were taken, want %d", taken, test.taken)
			}
			wiretest.Equal(t, "stopped", pushes < blocks, test.stops)
			wiretest.Equal(t, "failed", err != nil, test.stops)
			wiretest.Equal(t, "too late", errors.Is(err, shuffle.ErrTooLate), test.stops && test.failure == sound)
		})
	}
}

func TestPushGivesUpOnAMergerThatKeepsHangingUp(t *testing.T) {
	m := startFaultyMerger(t, script{push: func(*blockmsg.PushBlockStream) (blockmsg.PushCode, fault) { return 0, hangsUp }})
	c, merge := mergingClient(t), shuffle.Merge{Partitions: 1, Mergers: []string{m.addr}}
	for maps := 1; maps <= 2; maps++ {
		_, err := c.Push(wiretest.Context(t), merge, 0, smallBlocks(1))
		_ = wiretest.ErrorAs[*network.ClosedError](t, err)
		prepared, pushes := m.counts()
		wiretest.Equal(t, "attempts", pushes, 4*maps)
		wiretest.Equal(t, "preparations", prepared, maps) // it may have been restarted
	}
}

func TestPushWaitsForASilentMergerOnlyOnce(t *testing.T) {
	hung := make(chan struct{})
	defer close(hung)
	m := startFaultyMerger(t, script{push: func(*blockmsg.PushBlockStream) (blockmsg.PushCode, fault) { <-hung; return 0, sound }})
	link := relay.Start(t, m.addr, relay.CutAfter())
	c := testnode.NewClient(t, shuffle.Config{Transport: client.Config{IdleTimeout: 500 * time.Millisecond}})
	_, err := c.Push(wiretest.Context(t), shuffle.Merge{Partitions: 1, Mergers: []string{link.Addr}}, 0, smallBlocks(1))
	wiretest.ErrorIs(t, err, network.ErrIdle)
	if got := link.Connections(); got > 2 { // one may be for the named call
		t.Errorf("it made %d connections", got)
	}
}

func TestTooLateStopsThePushesToOtherMergers(t *testing.T) {
	late := startFaultyMerger(t, script{push: func(*blockmsg.PushBlockStream) (blockmsg.PushCode, fault) { return blockmsg.PushTooLate, sound }})
	silent := wiretest.Listen(t).Addr().String()
	ctx := wiretest.Context(t)
	_, err := mergingClient(t).Push(ctx, shuffle.Merge{Partitions: 2, Mergers: []string{silent, late.addr}}, 0, smallBlocks(2))
	if !errors.Is(err, shuffle.ErrTooLate) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want ErrTooLate without a wait", err)
	}
}

// Spark's merger refuses the handshake of named calls, and may answer in any order.
func TestPushesArePipelinedAndNeedNoNamedCalls(t *testing.T) {
	listener, c := wiretest.Listen(t), mergingClient(t)
	pushed := make(chan int)
	go func() {
		taken, _ := c.Push(t.Context(), shuffle.Merge{Partitions: 3, Mergers: []string{listener.Addr().String()}}, 7, smallBlocks(3))
		pushed <- taken
	}()
	calls := wiretest.Accept(t, listener)
	calls.Send(protocol.RPCFailure{ID: wiretest.Expect[protocol.RPCRequest](calls).ID, Error: "unknown message type"}, nil)

	uploads := wiretest.Accept(t, listener)
	var ids []int64
	for range 3 {
		upload := wiretest.Expect[protocol.UploadStream](uploads)
		wiretest.Equal(t, "block", string(uploads.Take(upload.BodySize)), "block")
		ids = append(ids, upload.ID)
	}
	success := (&blockmsg.BlockPushReturnCode{}).Append(nil)
	for _, id := range slices.Backward(ids) {
		uploads.Send(protocol.RPCResponse{ID: id, BodySize: int64(len(success))}, success)
	}
	wiretest.Equal(t, "taken", wiretest.Await(t, pushed), 3)
}

func TestADrainingNodeFinalizesWhatItHas(t *testing.T) {
	n, mapper, ctx := testnode.Start(t, node.Config{}), mergingClient(t), wiretest.Context(t)
	merge := shuffle.Merge{Partitions: 1, Mergers: []string{n.Addr}}
	_, err := mapper.Push(ctx, merge, 4, smallBlocks(1))
	must(t, err)
	_, err = mapper.Operator(n.Addr).SetDraining(ctx, true)
	must(t, err)
	merged, err := mergingClient(t).Finalize(ctx, merge)
	must(t, err)
	wiretest.Equal(t, "maps", merged[0].Maps.String(), "{4}")
}

func TestBadMergesAreRefusedBeforeAnythingIsSent(t *testing.T) {
	c, m := mergingClient(t), startFaultyMerger(t, script{})
	mergers := []string{m.addr}
	for _, merge := range []shuffle.Merge{
		{Partitions: 1}, {Mergers: mergers}, {Shuffle: -1, Partitions: 1, Mergers: mergers}, {ID: -1, Partitions: 1, Mergers: mergers},
	} {
		_, pushErr := c.Push(t.Context(), merge, 0, smallBlocks(merge.Partitions))
		_, finalizeErr := c.Finalize(t.Context(), merge)
		if pushErr == nil || finalizeErr == nil || c.RemoveMerged(t.Context(), merge) == nil {
			t.Errorf("%+v was accepted", merge)
		}
	}
	for mapID, count := range map[int64]int{-1: 1, math.MaxInt32 + 1: 1, 0: 2} {
		if _, err := c.Push(t.Context(), shuffle.Merge{Partitions: 1, Mergers: mergers}, mapID, smallBlocks(count)); err == nil {
			t.Errorf("map %d with %d blocks was accepted", mapID, count)
		}
	}
	prepared, pushes := m.counts()
	wiretest.Equal(t, "requests", prepared+pushes, 0)
}
