package server_test

import (
	"math"
	"sync/atomic"
	"testing"

	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/server"
)

func TestStreamEndsWithItsLastChunk(t *testing.T) {
	closed := make(chan struct{})
	r := start(t, offering(server.Stream{Chunks: 2, Chunk: numbered, Close: func() { close(closed) }}), server.Config{})
	peer := r.dial()
	s := open(peer)
	for _, outside := range []int{-1, 2} {
		peer.SendRaw(s.requests(outside, outside+1))
		expectText(t, wiretest.Expect[protocol.ChunkFetchFailure](peer).Error, "has 2 chunks")
	}
	for _, index := range []int{1, 1, 0} { // a repeat does not count
		peer.SendRaw(s.requests(index, index+1))
		s.expectNumbered(t, peer, index)
	}
	wiretest.Await(t, closed)
	wiretest.Eventually(t, "its memory is free", func() bool { return r.Stats().Memory == 0 })
	peer.SendRaw(s.requests(0, 1))
	expectText(t, wiretest.Expect[protocol.ChunkFetchFailure](peer).Error, "not open")
}

func TestStreamBelongsToItsConnection(t *testing.T) {
	closed := make(chan struct{})
	r := start(t, offering(server.Stream{Chunks: 2, Chunk: numbered, Close: func() { close(closed) }}), server.Config{})
	owner, other := r.dial(), r.dial()
	s := open(owner)
	other.SendRaw(s.requests(0, 1))
	expectText(t, wiretest.Expect[protocol.ChunkFetchFailure](other).Error, "not open on this connection")
	other.Send(protocol.StreamRequest{Name: s.chunk(0).StreamName()}, nil)
	expectText(t, wiretest.Expect[protocol.StreamFailure](other).Error, "not open on this connection")

	owner.SendRaw(s.requests(0, 1))
	s.expectNumbered(t, owner, 0)
	wiretest.Must(t, owner.Close())
	wiretest.Await(t, closed)
}

func TestStreamThatIsNotOpenedIsClosedAtOnce(t *testing.T) {
	var closes atomic.Int32
	count := func() { closes.Add(1) }
	open(start(t, offering(server.Stream{Close: count}), server.Config{}).dial())
	wiretest.Equal(t, "closes of an empty stream", closes.Load(), 1)

	peer := start(t, offering(server.Stream{Chunks: -1, Close: count}), server.Config{}).dial()
	sendCall(peer, 1, "open")
	expectText(t, wiretest.Expect[protocol.RPCFailure](peer).Error, "-1 chunks")
	wiretest.Equal(t, "closes after an impossible one", closes.Load(), 2)
}

func TestShareHoldsTwoMaximalStreams(t *testing.T) {
	// A request names a block in four bytes.
	maximal := server.Stream{Chunks: maxRequest / 4, Chunk: numbered, Footprint: maxRequest}
	r := start(t, offering(maximal), server.Config{Memory: leastMemory})
	peer := r.dial()
	for _, s := range []stream{open(peer), open(peer)} {
		peer.SendRaw(s.requests(0, 1))
		s.expectNumbered(t, peer, 0)
	}
	sendCall(peer, 1, "open")
	wiretest.Equal(t, "bytes in reply to a third", peer.Drain(), 0)
	r.awaitEmpty()
}

func TestFinishedStreamsFreeTheShare(t *testing.T) {
	peer := start(t, offering(server.Stream{Chunks: 1, Chunk: numbered, Footprint: maxRequest}), server.Config{Memory: leastMemory}).dial()
	for range 30 {
		s := open(peer)
		peer.SendRaw(s.requests(0, 1))
		s.expectNumbered(t, peer, 0)
	}
}

func TestOutsizeStreamClosesItsConnection(t *testing.T) {
	r := start(t, offering(server.Stream{Chunks: 1, Chunk: numbered, Footprint: math.MaxInt64}), server.Config{})
	peer := r.dial()
	sendCall(peer, 1, "open")
	wiretest.Equal(t, "bytes in reply", peer.Drain(), 0)
	r.awaitEmpty()
	wiretest.Equal(t, "lines about the share", r.log.count("share of memory"), 1)
}
