package server_test

import (
	"context"
	"errors"
	"testing"

	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/server"
)

func TestMergedMetaRunsOffTheReader(t *testing.T) {
	slow, handlers := make(gate), echoing()
	handlers.MergedMeta = func(ctx context.Context, _ *server.Request, m protocol.MergedBlockMetaRequest) (int32, []byte, error) {
		if m.ReduceID == 0 {
			return 0, nil, errors.New("nothing was merged")
		}
		slow.wait(ctx)
		return m.ReduceID, []byte(m.AppID), nil
	}
	peer := start(t, handlers, server.Config{}).dial()
	peer.Send(protocol.MergedBlockMetaRequest{ID: 7, AppID: "app", ReduceID: 3}, nil)
	peer.Send(protocol.MergedBlockMetaRequest{ID: 8}, nil)
	wiretest.Equal(t, "refusal", wiretest.Expect[protocol.RPCFailure](peer), protocol.RPCFailure{ID: 8, Error: "nothing was merged"})
	ping(t, peer)

	close(slow)
	want := protocol.MergedBlockMetaSuccess{ID: 7, NumChunks: 3, BodySize: 3}
	wiretest.Equal(t, "reply", wiretest.Expect[protocol.MergedBlockMetaSuccess](peer), want)
	wiretest.Equal(t, "bitmaps", string(peer.Take(3)), "app")
}
