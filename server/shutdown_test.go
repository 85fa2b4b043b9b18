package server_test

import (
	"context"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/server"
)

func (r *rig) shutdown(ctx context.Context) <-chan error {
	done := make(chan error, 1)
	go func() { done <- r.Shutdown(ctx) }()
	return done
}

// awaitStopping shows by a connection with nothing in flight that Shutdown has begun.
func awaitStopping(t *testing.T, idle *wiretest.Peer) {
	t.Helper()
	wiretest.Equal(t, "bytes to an idle connection", idle.Drain(), 0)
	wiretest.Must(t, idle.Close())
}

func TestShutdownFinishesChunksInFlightAndTakesNoNewCalls(t *testing.T) {
	release := make(gate)
	r := start(t, offering(heldAt(1, 3, release)), server.Config{})
	idle, peer := r.dial(), r.dial()
	ping(t, idle)
	s := open(peer)
	peer.SendRaw(s.requests(0, 3))
	s.expectNumbered(t, peer, 0)

	done := r.shutdown(wiretest.Context(t))
	awaitStopping(t, idle)
	sendCall(peer, 1, "too late")
	close(release)
	s.expectNumbered(t, peer, 1)
	s.expectNumbered(t, peer, 2)
	awaitStopping(t, peer)
	wiretest.Must(t, wiretest.Await(t, done))
}

func TestShutdownFinishesACallInFlight(t *testing.T) {
	release, called := make(gate), make(chan struct{})
	content := wiretest.Content(8 * mib)
	r := start(t, server.Handlers{RPC: func(ctx context.Context, _ *server.Request) ([]byte, error) {
		close(called)
		release.wait(ctx)
		return content, nil
	}}, server.Config{})
	idle, peer := r.dial(), r.dial()
	sendCall(peer, 1, "")
	wiretest.Await(t, called)

	done := r.shutdown(wiretest.Context(t))
	awaitStopping(t, idle)
	close(release)
	wiretest.SameBytes(t, []byte(takeReply(peer)), content)
	awaitStopping(t, peer)
	wiretest.Must(t, wiretest.Await(t, done))
}

func TestShutdownCutsWhatOutlastsItsContext(t *testing.T) {
	r := start(t, offering(heldAt(1, 2, nil)), server.Config{})
	peer := r.dial()
	s := open(peer)
	peer.SendRaw(s.requests(0, 2))
	s.expectNumbered(t, peer, 0)

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	wiretest.ErrorIs(t, wiretest.Await(t, r.shutdown(ctx)), context.DeadlineExceeded)
	wiretest.Equal(t, "load", r.Stats(), server.Stats{})
	wiretest.Equal(t, "further bytes", peer.Drain(), 0)
}

func TestServeAfterCloseClosesItsListener(t *testing.T) {
	r := start(t, echoing(), server.Config{})
	r.Close()
	listener := wiretest.Listen(t)
	wiretest.ErrorIs(t, r.Serve(listener, server.Handlers{}), server.ErrStopped)
	wiretest.ErrorIs(t, listener.Close(), net.ErrClosed)
}

// exhausted is a listener that is out of descriptors the first time.
type exhausted struct {
	net.Listener
	failed bool
}

func (l *exhausted) Accept() (net.Conn, error) {
	if !l.failed {
		l.failed = true
		return nil, os.NewSyscallError("accept", syscall.EMFILE)
	}
	return l.Listener.Accept()
}

func TestServeOutlastsAShortageButNotItsListener(t *testing.T) {
	r := start(t, echoing(), server.Config{})
	listener, done := wiretest.Listen(t), make(chan error, 1)
	go func() { done <- r.Serve(&exhausted{Listener: listener}, echoing()) }()
	peer := wiretest.Dial(t, listener.Addr().String())
	ping(t, peer)
	wiretest.Must(t, listener.Close())
	wiretest.ErrorIs(t, wiretest.Await(t, done), net.ErrClosed)
	ping(t, peer)
}
