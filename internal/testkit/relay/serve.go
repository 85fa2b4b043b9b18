package relay

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/blockd/blockd/internal/testkit/wiretest"
)

// Join passes bytes between the two ends of a relayed connection. Both are closed
// when it returns, and when ctx ends.
type Join func(ctx context.Context, client, server net.Conn)

// Serve relays to the server at target until the test ends, and returns the address
// to dial. It calls next for each connection in turn, before it dials the server.
func Serve(tb testing.TB, target string, next func() Join) (addr string) {
	tb.Helper()
	listener := wiretest.Listen(tb)
	// Not the test's, which ends before the clean-ups of what still talks through the relay.
	ctx, cancel := context.WithCancel(context.WithoutCancel(tb.Context()))
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			join := next()
			running.Go(func() { join.run(ctx, client, target) })
		}
	})
	tb.Cleanup(func() {
		_ = listener.Close()
		cancel()
		running.Wait()
	})
	return listener.Addr().String()
}

func (join Join) run(ctx context.Context, client net.Conn, target string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })()
	join(ctx, client, server)
}
