package server_test

import (
	"context"
	"testing"

	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/server"
)

func TestChunkAndStreamLeaveBySendfile(t *testing.T) {
	content := wiretest.Content(mib + 1)
	file := wiretest.Descriptor{TB: t, File: wiretest.File(t, content)}
	r := start(t, offering(server.Stream{Chunks: 2, Chunk: func(_ context.Context, request server.ChunkRequest) (network.Body, error) {
		return network.FileRange(file, int64(request.Index), mib), nil
	}}), server.Config{})
	peer := r.dial()
	s := open(peer)
	peer.Send(protocol.ChunkFetchRequest{Chunk: s.chunk(0)}, nil)
	peer.Send(protocol.StreamRequest{Name: s.chunk(1).StreamName()}, nil)
	wiretest.SameBytes(t, peer.Take(wiretest.Expect[protocol.ChunkFetchSuccess](peer).BodySize), content[:mib])
	wiretest.SameBytes(t, peer.Take(wiretest.Expect[protocol.StreamResponse](peer).BodySize), content[1:])
	r.Close()
	wiretest.Equal(t, "bytes by sendfile", r.counters.SendfileBytes.Load(), 2*mib)
}
