//go:build faults && linux

package faults

import (
	"errors"
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/blockd/blockd/internal/testkit/daemon"
	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/protocol"
)

// replyInFlight starts a reply that is too large for the kernel's buffers.
func replyInFlight(r *rig) (peer, []byte) {
	content := sparkfiles.Content(1, 32*mib)
	r.serve("large", content)
	p := r.dial()
	must(r.t, p.ask("large", 1))
	_, err := p.expect(protocol.TypeChunkFetchSuccess)
	must(r.t, err)
	return p, content
}

func TestStopFinishesRepliesInFlight(t *testing.T) {
	r := start(t, daemon.Options{})
	idle := r.dial()
	busy, content := replyInFlight(r)
	must(t, syscall.Kill(r.Pid(), syscall.SIGTERM))

	hungUp := func(p peer) {
		t.Helper()
		if _, err := p.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("got %v, want an orderly close", err)
		}
	}
	hungUp(idle)
	must(t, busy.receive(content))
	hungUp(busy)
	must(t, r.Wait(within(t, patience)))
}

func TestStopKeepsItsDeadline(t *testing.T) {
	t.Parallel()
	const stopTimeout = 5 * time.Second
	r := start(t, daemon.Options{})
	stalled, content := replyInFlight(r)
	signalled := time.Now()
	must(t, syscall.Kill(r.Pid(), syscall.SIGTERM))
	// Had the daemon overrun by much, it would have exited with a failure.
	must(t, r.Wait(within(t, 4*stopTimeout)))
	if waited := time.Since(signalled); waited < stopTimeout {
		t.Errorf("the reply in flight had only %v", waited)
	}
	if stalled.receive(content) == nil {
		t.Error("the reply was not in flight: the kernel held all of it")
	}
}
