package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/server"
)

// sendAll writes in the background, for a server that holds back reading.
func sendAll(t *testing.T, peer *wiretest.Peer, frames []byte) {
	var writer sync.WaitGroup
	writer.Go(func() { _, _ = peer.Write(frames) })
	t.Cleanup(func() {
		_ = peer.Close()
		writer.Wait()
	})
}

func TestRepliesKeepTheOrderOfTheRequests(t *testing.T) {
	const count = 3000
	handlers := offering(server.Stream{Chunks: count, Chunk: func(ctx context.Context, request server.ChunkRequest) (network.Body, error) {
		if request.AsStream != (request.Index%4 == 1) {
			return network.Body{}, errors.New("AsStream is wrong")
		}
		return numbered(ctx, request)
	}})
	handlers.Stream = func(_ context.Context, _ *server.Peer, name string) (network.Body, error) {
		return network.Reader(strings.NewReader(name), int64(len("named"))), nil
	}
	peer := start(t, handlers, server.Config{}).dial()
	s := open(peer)
	var frames []byte
	for i := 0; i < count; i += 4 {
		frames = append(frames, s.requests(i, i+1)...)
		for _, name := range []string{s.chunk(i + 1).StreamName(), "named", "cut"} {
			frames = protocol.StreamRequest{Name: name}.Append(frames)
		}
	}
	sendAll(t, peer, frames)
	for i := 0; i < count; i += 4 {
		s.expectNumbered(t, peer, i)
		for _, want := range []string{strconv.Itoa(i + 1), "named"} {
			wiretest.Equal(t, "stream", string(peer.Take(wiretest.Expect[protocol.StreamResponse](peer).BodySize)), want)
		}
		expectText(t, wiretest.Expect[protocol.StreamFailure](peer).Error, "shorter")
	}
}

func TestOverlongStreamNameIsRefused(t *testing.T) {
	peer := start(t, failing(func() error { return nil }), server.Config{}).dial()
	peer.Send(protocol.StreamRequest{Name: strings.Repeat("n", mib)}, nil)
	expectText(t, wiretest.Expect[protocol.StreamFailure](peer).Error, "at most")
	ping(t, peer)
}

// heldAt is a numbered stream whose handler waits at one index.
func heldAt(index, chunks int, release gate) server.Stream {
	return server.Stream{Chunks: chunks, Chunk: func(ctx context.Context, request server.ChunkRequest) (network.Body, error) {
		if request.Index == index {
			release.wait(ctx)
		}
		return numbered(ctx, request)
	}}
}

func TestSlowChunkDelaysNeitherEarlierRepliesNorCalls(t *testing.T) {
	release := make(gate)
	peer := start(t, offering(heldAt(2, 4, release)), server.Config{}).dial()
	s := open(peer)
	peer.SendRaw(s.requests(0, 4))
	s.expectNumbered(t, peer, 0)
	s.expectNumbered(t, peer, 1)
	ping(t, peer)
	close(release)
	s.expectNumbered(t, peer, 2)
	s.expectNumbered(t, peer, 3)
}

func TestBacklogOfChunksHoldsBackReading(t *testing.T) {
	const count = 20_000
	release, reached := make(gate), make(chan struct{})
	handlers := offering(heldAt(1, count, release))
	handlers.OneWay = func(context.Context, *server.Request) { close(reached) }
	peer := start(t, handlers, server.Config{}).dial()
	s := open(peer)
	sendAll(t, peer, protocol.OneWayMessage{}.Append(s.requests(0, count)))
	s.expectNumbered(t, peer, 0)
	select {
	case <-reached:
		t.Fatal("the server read past the whole backlog")
	case <-time.After(200 * time.Millisecond):
	}
	close(release)
	for i := 1; i < count; i++ {
		s.expectNumbered(t, peer, i)
	}
	wiretest.Await(t, reached)
}

func TestPeerThatVanishesWithABacklogLeavesNothing(t *testing.T) {
	const count = 2000
	file := wiretest.File(t, make([]byte, mib))
	var unclosed atomic.Int32
	r := start(t, offering(server.Stream{Chunks: count, Chunk: func(context.Context, server.ChunkRequest) (network.Body, error) {
		unclosed.Add(1)
		return network.FileRange(file, 0, mib).ThenClose(closer(func() { unclosed.Add(-1) })), nil
	}}), server.Config{})
	peer := r.dial()
	s := open(peer)
	var frames []byte
	for i := range count {
		frames = protocol.StreamRequest{Name: s.chunk(i).StreamName()}.Append(frames)
	}
	sendAll(t, peer, frames)
	wiretest.Expect[protocol.StreamResponse](peer)
	wiretest.Must(t, peer.Close())
	r.awaitEmpty()
	wiretest.Equal(t, "bodies left open", unclosed.Load(), 0)
}

type closer func()

func (c closer) Close() error {
	c()
	return nil
}

func BenchmarkServeChunks(b *testing.B) {
	const run = 256
	for _, size := range []int64{100, 4 << 10, 64 << 10, mib} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			file := wiretest.File(b, wiretest.Content(int(size)))
			// One chunk is never asked for, so the stream stays open.
			peer := start(b, offering(server.Stream{Chunks: run + 1, Chunk: func(context.Context, server.ChunkRequest) (network.Body, error) {
				return network.FileRange(file, 0, size), nil
			}}), server.Config{}).dial()
			requests := open(peer).requests(0, run)
			replies := run * (size + int64(len(protocol.ChunkFetchSuccess{}.Append(nil))))
			space := make([]byte, 256<<10)
			b.SetBytes(run * size)
			b.ReportAllocs()
			for b.Loop() {
				peer.SendRaw(requests)
				_ = peer.SetReadDeadline(time.Now().Add(wiretest.Patience))
				_, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, io.LimitReader(peer, replies), space)
				wiretest.Must(b, err)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*run), "ns/chunk")
		})
	}
}
