package client_test

import (
	"testing"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/protocol"
)

func TestMergedMeta(t *testing.T) {
	d, accept := scripted(t, client.Config{})
	asked := protocol.MergedBlockMetaRequest{AppID: "app", ShuffleID: 1, ShuffleMergeID: 2, ReduceID: 3}
	var chunks int32
	var bitmaps []byte
	done := inBackground(func() (_ []byte, err error) {
		chunks, bitmaps, err = d.MergedMeta(t.Context(), d.addr, asked)
		return nil, err
	})
	peer := accept()
	request := wiretest.Expect[protocol.MergedBlockMetaRequest](peer)
	want := asked
	want.ID = request.ID
	wiretest.Equal(t, "request", request, want)
	peer.Send(protocol.MergedBlockMetaSuccess{ID: request.ID, NumChunks: 2, BodySize: 4}, []byte("maps"))
	wiretest.Must(t, wiretest.Await(t, done))
	wiretest.Equal(t, "chunks", chunks, 2)
	wiretest.Equal(t, "bitmaps", string(bitmaps), "maps")
}
