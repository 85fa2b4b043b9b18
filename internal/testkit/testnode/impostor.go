package testnode

import (
	"context"
	"sync"
	"testing"

	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/server"
)

// Impostor answers every call with rpc until the test ends, and returns its
// address. It stands for a service that does what blockd never would.
func Impostor(tb testing.TB, rpc func(context.Context, *server.Request) ([]byte, error)) (addr string) {
	tb.Helper()
	handlers := server.Handlers{RPC: rpc}
	s, err := server.New(server.Config{})
	wiretest.Must(tb, err)
	listener := wiretest.Listen(tb)
	var serving sync.WaitGroup
	serving.Go(func() { _ = s.Serve(listener, handlers) })
	tb.Cleanup(func() {
		s.Close()
		serving.Wait()
	})
	return listener.Addr().String()
}
