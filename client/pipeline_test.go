package client_test

import (
	"context"
	"io"
	"math"
	"net"
	"testing"
	"time"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol"
)

// fetchAll returns the indexes of the chunks that came whole, and the last error.
func fetchAll(ctx context.Context, conn *client.Conn, fetch client.Fetch) (indexes []byte, last error) {
	for chunk, err := range conn.Chunks(ctx, fetch) {
		if err == nil {
			_, err = io.Copy(io.Discard, chunk)
		}
		if last = err; err == nil {
			indexes = append(indexes, byte(chunk.Index))
		}
	}
	return indexes, last
}

// fetching is a fetch from a server that the test plays.
type fetching struct {
	*wiretest.Peer
	t       *testing.T
	done    <-chan error
	indexes []byte // once done
}

func startFetch(t *testing.T, fetch client.Fetch) *fetching {
	d, accept := scripted(t, client.Config{})
	conn, ctx := d.acquire(t), wiretest.Context(t)
	f := &fetching{Peer: accept(), t: t}
	f.done = inBackground(func() (_ []byte, err error) {
		f.indexes, err = fetchAll(ctx, conn, fetch)
		return nil, err
	})
	return f
}

func (f *fetching) expectRequests(indexes ...int32) {
	f.t.Helper()
	for _, index := range indexes {
		wiretest.Equal(f.t, "request", wiretest.Expect[protocol.ChunkFetchRequest](f.Peer).Chunk.Index, index)
	}
	expectSilence(f.t, f.Peer)
}

func (f *fetching) answer(indexes ...int32) {
	for _, index := range indexes {
		f.Send(protocol.ChunkFetchSuccess{Chunk: protocol.ChunkID{Index: index}, BodySize: 1}, []byte("x"))
	}
}

func TestRequestsGoAheadAndRepliesComeInAnyOrder(t *testing.T) {
	f := startFetch(t, client.Fetch{First: 5, Count: 3})
	f.expectRequests(5, 6, 7)
	f.answer(7, 5, 6)
	wiretest.Must(t, wiretest.Await(t, f.done))
	wiretest.SameBytes(t, f.indexes, []byte{7, 5, 6})
}

func TestRequestsInFlightAreBoundedByCount(t *testing.T) {
	const count = 50_000
	f := startFetch(t, client.Fetch{Count: count})
	size := int64(len(protocol.ChunkFetchRequest{}.Append(nil)))
	f.Take(size)
	wiretest.Must(t, f.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	if more, _ := io.Copy(io.Discard, f.Conn); more/size > count/10 {
		t.Errorf("%d requests are in flight", more/size)
	}
	wiretest.Must(t, f.Close())
	wiretest.ErrorIs(t, wiretest.Await(t, f.done), net.ErrClosed)
}

func TestSizeHintsBoundTheBytesInFlight(t *testing.T) {
	f := startFetch(t, client.Fetch{Count: 5, Sizes: []int64{40, 40, math.MaxInt64, 40, 40}, MaxBytes: 100})
	for _, together := range [][]int32{{0, 1}, {2}, {3, 4}} {
		f.expectRequests(together...)
		f.answer(together...)
	}
	wiretest.Must(t, wiretest.Await(t, f.done))
}

func TestRepliesBeforeABreakStillCount(t *testing.T) {
	for _, size := range []int64{small, large} {
		f := startFetch(t, client.Fetch{Count: 4})
		f.expectRequests(0, 1, 2, 3)
		f.answer(0, 1)
		f.Send(protocol.ChunkFetchSuccess{Chunk: protocol.ChunkID{Index: 2}, BodySize: size}, []byte("cut"))
		wiretest.Must(t, f.Close())
		wiretest.ErrorIs(t, wiretest.Await(t, f.done), network.ErrPeerClosed)
		wiretest.SameBytes(t, f.indexes, []byte{0, 1})
	}
}
