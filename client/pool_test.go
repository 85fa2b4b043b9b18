package client_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/protocol"
)

func TestBrokenConnectionIsReplaced(t *testing.T) {
	d, accept := scripted(t, client.Config{})
	done := d.calling(t.Context())
	wiretest.Must(t, accept().Close())
	wiretest.ErrorIs(t, wiretest.Await(t, done), net.ErrClosed)

	done = d.calling(t.Context())
	peer := accept()
	answerCall(peer)
	wiretest.Must(t, wiretest.Await(t, done))
}

func TestIdleConnectionIsNotLeasedAgain(t *testing.T) {
	d, accept := scripted(t, client.Config{IdleTimeout: 20 * time.Millisecond})
	d.acquire(t).Release()
	accept().Drain()
	d.acquire(t)
	wiretest.Equal(t, "dials", d.dials.Load(), 2)
}

func TestTransfersOverTheLimitWaitAndCallsDoNot(t *testing.T) {
	d := served(t, client.Config{MaxTransfers: 1})
	first := d.acquire(t)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := d.Acquire(ctx, d.addr)
	wiretest.ErrorIs(t, err, context.DeadlineExceeded)
	wiretest.Must(t, wiretest.Await(t, d.calling(t.Context())))

	waiting := inBackground(func() ([]byte, error) { return d.download(t.Context(), "1") })
	first.Release()
	wiretest.Must(t, wiretest.Await(t, waiting))
	wiretest.Equal(t, "dials", d.dials.Load(), 2)
}

func TestReleasedConnCannotHarmTheNextUser(t *testing.T) {
	d := served(t, client.Config{})
	former := d.acquire(t)
	former.Release()
	next := d.acquire(t)
	former.Discard()
	former.Release()
	_, err := next.Call(wiretest.Context(t), nil)
	wiretest.Must(t, err)
}

func TestDialErrorNamesTheAddressAndFreesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := client.New(client.Config{MaxTransfers: 1, Dial: func(ctx context.Context, _ string) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}})
		defer c.Close()
		for range 2 {
			_, err := c.Acquire(wiretest.Context(t), "silent")
			wiretest.Equal(t, "address", wiretest.ErrorAs[*client.DialError](t, err).Addr, "silent")
		}
		time.AfterFunc(time.Second, c.Close)
		_, err := c.Call(t.Context(), "silent", nil)
		wiretest.ErrorIs(t, err, client.ErrClosed)
	})
}

func TestCloseSendsMessagesAndFailsCalls(t *testing.T) {
	d, accept := scripted(t, client.Config{})
	outstanding, peer := d.calling(t.Context()), accept()
	wiretest.Expect[protocol.RPCRequest](peer)
	wiretest.Must(t, d.Notify(t.Context(), d.addr, []byte("bye")))
	var closing sync.WaitGroup
	defer closing.Wait()
	closing.Go(d.Close)

	wiretest.SameBytes(t, peer.Take(wiretest.Expect[protocol.OneWayMessage](peer).BodySize), []byte("bye"))
	peer.Drain()
	wiretest.Must(t, peer.Close())
	wiretest.ErrorIs(t, wiretest.Await(t, outstanding), client.ErrClosed)
}

func TestNothingIsDialledAfterClose(t *testing.T) {
	d := served(t, client.Config{})
	d.Close()
	for range 10 {
		_, err := d.download(t.Context(), "1")
		wiretest.ErrorIs(t, err, client.ErrClosed)
		wiretest.ErrorIs(t, d.Notify(t.Context(), d.addr, nil), client.ErrClosed)
	}
	wiretest.Equal(t, "dials", d.dials.Load(), 0)
}
