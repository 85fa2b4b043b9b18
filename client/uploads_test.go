package client_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol"
)

func numberedUpload(index int) (meta, body []byte) {
	return []byte(strconv.Itoa(index)), piece(index, index%3*small)
}

func TestUploadsAreAllAnsweredOnOneConnection(t *testing.T) {
	const count = 3000 // several windows
	d := served(t, client.Config{})
	for range 2 {
		conn, answered := d.acquire(t), map[int]bool{}
		for receipt, err := range conn.Uploads(wiretest.Context(t), count, numberedUpload) {
			wiretest.Must(t, err)
			meta, body := numberedUpload(receipt.Index)
			wiretest.SameBytes(t, receipt.Reply, append(meta, body...))
			answered[receipt.Index] = true
		}
		wiretest.Equal(t, "answered", len(answered), count)
		conn.Release()
	}
	wiretest.Equal(t, "dials", d.dials.Load(), 1)
}

func TestUploadsGoOnAfterARefusalAndEndWithTheirContext(t *testing.T) {
	d, accept := scripted(t, client.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	conn, failures := d.acquire(t), make(chan error, 3)
	go func() {
		defer close(failures)
		for _, err := range conn.Uploads(ctx, 3, numberedUpload) {
			failures <- err
		}
	}()
	peer := accept()
	peer.Send(protocol.RPCFailure{ID: wiretest.Expect[protocol.UploadStream](peer).ID, Error: "full"}, nil)
	wiretest.Equal(t, "refusal", wiretest.ErrorAs[*network.RemoteError](t, wiretest.Await(t, failures)).Message, "full")
	cancel()
	wiretest.ErrorIs(t, wiretest.Await(t, failures), context.Canceled)
	wiretest.Equal(t, "what follows", wiretest.Await(t, failures), nil)
	peer.Drain()
}
