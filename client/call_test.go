package client_test

import (
	"bytes"
	"context"
	"sync"
	"testing"
	"time"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol"
)

func (d *dialer) calling(ctx context.Context) <-chan error {
	return inBackground(func() ([]byte, error) { return d.Call(ctx, d.addr, nil) })
}

func answerCall(peer *wiretest.Peer) {
	peer.Send(protocol.RPCResponse{ID: wiretest.Expect[protocol.RPCRequest](peer).ID}, nil)
}

func TestConcurrentCallsShareOneConnection(t *testing.T) {
	d, ctx := served(t, client.Config{}), wiretest.Context(t)
	var callers sync.WaitGroup
	for i := range 200 {
		callers.Go(func() {
			request := piece(i, i*i)
			if reply, err := d.Call(ctx, d.addr, request); err != nil || !bytes.Equal(reply, request) {
				t.Errorf("call %d: %d bytes, %v", i, len(reply), err)
			}
		})
	}
	callers.Wait()
	wiretest.Equal(t, "dials", d.dials.Load(), 1)
}

func TestCallCancelledInMidReplyLeavesTheConnection(t *testing.T) {
	d, accept := scripted(t, client.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	done, peer := d.calling(ctx), accept()
	peer.Send(protocol.RPCResponse{ID: wiretest.Expect[protocol.RPCRequest](peer).ID, BodySize: 2}, []byte("a"))
	time.AfterFunc(10*time.Millisecond, cancel)
	wiretest.Equal(t, "error", wiretest.Await(t, done), context.Canceled)

	peer.SendRaw([]byte("b"))
	done = d.calling(t.Context())
	answerCall(peer)
	wiretest.Must(t, wiretest.Await(t, done))
}

func TestCancelledCallClosesALeasedConnection(t *testing.T) {
	d, accept := scripted(t, client.Config{})
	conn, peer := d.acquire(t), accept()
	ctx, cancel := context.WithCancel(t.Context())
	done := inBackground(func() ([]byte, error) { return conn.Call(ctx, nil) })
	wiretest.Expect[protocol.RPCRequest](peer)
	cancel()
	wiretest.Equal(t, "error", wiretest.Await(t, done), context.Canceled)
	peer.Drain()
}

func TestReplyOverTheLimitEndsTheConnection(t *testing.T) {
	d := served(t, client.Config{MaxReplySize: small})
	_, err := d.Call(wiretest.Context(t), d.addr, content[:small])
	wiretest.ErrorIs(t, err, network.ErrFrameTooLarge)
}
