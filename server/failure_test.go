package server_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"testing"

	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/server"
)

// failing makes every handler end in fail, except for the calls "open" and "ping".
func failing(fail func() error) server.Handlers {
	plain := offering(server.Stream{Chunks: 2, Chunk: func(context.Context, server.ChunkRequest) (network.Body, error) {
		return network.Body{}, fail()
	}})
	return server.Handlers{
		RPC: func(ctx context.Context, request *server.Request) ([]byte, error) {
			if len(request.Body) > 0 {
				return plain.RPC(ctx, request)
			}
			return nil, errors.Join(request.Reserve(ctx, 1000), fail())
		},
		OneWay: func(context.Context, *server.Request) { _ = fail() },
		Stream: func(context.Context, *server.Peer, string) (network.Body, error) { return network.Body{}, fail() },
		Upload: func(context.Context, *server.Peer, []byte, *network.Payload) ([]byte, error) { return nil, fail() },
	}
}

var answeredRequests = map[string]func(*wiretest.Peer){
	"call":   func(peer *wiretest.Peer) { sendCall(peer, 1, "") },
	"chunk":  func(peer *wiretest.Peer) { peer.SendRaw(open(peer).requests(0, 1)) },
	"stream": func(peer *wiretest.Peer) { peer.Send(protocol.StreamRequest{Name: "s"}, nil) },
	"upload": func(peer *wiretest.Peer) { peer.Send(protocol.UploadStream{}, nil) },
}

func TestErrorFailsOnlyItsRequest(t *testing.T) {
	peer := start(t, failing(func() error { return errors.New("no") }), server.Config{}).dial()
	answeredRequests["call"](peer)
	wiretest.Equal(t, "call", wiretest.Expect[protocol.RPCFailure](peer).Error, "no")
	answeredRequests["chunk"](peer)
	wiretest.Equal(t, "chunk", wiretest.Expect[protocol.ChunkFetchFailure](peer).Error, "no")
	answeredRequests["stream"](peer)
	wiretest.Equal(t, "stream", wiretest.Expect[protocol.StreamFailure](peer).Error, "no")
	answeredRequests["upload"](peer)
	wiretest.Equal(t, "upload", wiretest.Expect[protocol.RPCFailure](peer).Error, "no")
	ping(t, peer)
}

func TestOverloadClosesWithoutAFailureReply(t *testing.T) {
	r := start(t, failing(func() error { return fmt.Errorf("disk: %w", server.ErrOverloaded) }), server.Config{})
	for kind, send := range answeredRequests {
		peer := r.dial()
		send(peer)
		wiretest.Equal(t, "bytes in reply to a "+kind, peer.Drain(), 0)
	}
}

func TestPanicEndsOnlyItsConnection(t *testing.T) {
	r := start(t, failing(func() error { panic("oops") }), server.Config{})
	bystander := r.dial()
	requests := maps.Clone(answeredRequests)
	requests["one-way"] = func(peer *wiretest.Peer) { peer.Send(protocol.OneWayMessage{}, nil) }
	for kind, send := range requests {
		peer := r.dial()
		send(peer)
		wiretest.Equal(t, "bytes in reply to a "+kind, peer.Drain(), 0)
		ping(t, bystander)
	}
	wiretest.Equal(t, "panics logged", r.log.count(`msg="handler panicked"`), len(requests))
}

type panickingFile struct{}

func (panickingFile) ReadAt([]byte, int64) (int, error) { panic("oops") }

func TestPanicInABodyEndsItsConnection(t *testing.T) {
	for _, size := range []int64{1, mib} {
		r := start(t, server.Handlers{Stream: func(context.Context, *server.Peer, string) (network.Body, error) {
			return network.FileRange(panickingFile{}, 0, size), nil
		}}, server.Config{})
		peer := r.dial()
		answeredRequests["stream"](peer)
		peer.Drain()
		r.awaitEmpty()
	}
}

func TestPanicsWhileClosingSkipNoOtherCleanup(t *testing.T) {
	var calls atomic.Int32
	countAndPanic := func() {
		calls.Add(1)
		panic("oops")
	}
	handlers := offering(server.Stream{Chunks: 1, Chunk: numbered, Close: countAndPanic})
	handlers.Events = func(event call.Event) {
		if event.Kind == call.Closed {
			countAndPanic()
		}
	}
	r := start(t, handlers, server.Config{})
	peer := r.dial()
	open(peer)
	open(peer)
	wiretest.Must(t, peer.Close())
	r.awaitEmpty()
	wiretest.Equal(t, "calls of Close and Closed", calls.Load(), 3)
}

func TestBadFrameClosesWithOneLogLine(t *testing.T) {
	for cause, input := range map[string][]byte{
		"over the limit": protocol.RPCRequest{BodySize: maxRequest}.Append(nil),
		"HTTP":           []byte("GET / HTTP/1.1\r\n\r\n"),
		"malformed":      bytes.Repeat([]byte{0xff}, protocol.LengthSize),
	} {
		r := start(t, echoing(), server.Config{Memory: leastMemory})
		polite, peer := r.dial(), r.dial()
		ping(t, polite)
		wiretest.Must(t, polite.Close())
		peer.SendRaw(input)
		wiretest.Equal(t, "bytes in reply", peer.Drain(), 0)
		r.awaitEmpty()
		wiretest.Equal(t, "lines", r.log.count(""), 1)
		wiretest.Equal(t, "lines about "+cause, r.log.count(cause), 1)
	}
}
