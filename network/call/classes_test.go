package call_test

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"

	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/network/call"
)

func TestControlCallPassesAHeldUpClass(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		g := newGate()
		work.Handle(r.services, g.handle, call.Inline())
		r.start()
		bulk := work.InClass(call.Bulk).Start(r.ctx, r.to, nil)
		wiretest.Await(t, g.entered)
		r.expectEcho()
		regular := work.Start(r.ctx, r.to, nil)
		wiretest.Await(t, g.entered)
		wiretest.Must(t, failure(echo.InClass(call.Control).Call(r.ctx, r.to, nil)))
		g.open()
		wiretest.Must(t, errors.Join(failure(bulk.Wait()), failure(regular.Wait())))
		r.expectSockets(3)
	})
}

// expectSockets takes the number without lanes.
func (r *rig) expectSockets(want int) {
	r.t.Helper()
	if r.way == overLanes {
		want = 1
	}
	wiretest.Equal(r.t, "sockets", len(r.dialled()), want)
}

// smux's default buffers stall a session at 16 unread streams.
func TestCallsOvertakeManyStalledTransfers(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		const each = 20
		g := newGate()
		get.HandleDownload(r.services, func(context.Context, []byte) ([]byte, network.Body, error) { return nil, endless(), nil })
		put.HandleUpload(r.services, func(ctx context.Context, _ []byte, _ *network.Loan) ([]byte, error) { return g.handle(ctx, nil) })
		r.start()

		var uploads sync.WaitGroup
		defer uploads.Wait()
		defer g.open()
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		for range each {
			uploads.Go(func() {
				if _, err := put.Upload(ctx, r.to, nil, endless()); !errors.Is(err, call.Canceled) {
					t.Errorf("the upload ended with %v", err)
				}
			})
			wiretest.Await(t, g.entered)
			_, stream, err := get.Download(ctx, r.to, nil)
			wiretest.Must(t, err)
			defer stream.Close()
		}
		// A lane's least windows are known. How much a socket takes is up to the kernel.
		up, down := int64(16<<10), int64(16<<10)
		if r.way == overLanes {
			up, down = 0, 256<<10 // up, that is less than the one write which would count it
		}
		wiretest.Eventually(t, "the buffers have filled", func() bool {
			return r.way == inProcess ||
				(r.clientCounters.CopiedBytes.Load() >= each*up && r.serverCounters.CopiedBytes.Load() >= each*down)
		})
		r.expectEcho()
		r.expectSockets(2*each + 1)
		cancel()
		uploads.Wait()
	})
}

func TestCancellingOneTransferLeavesTheOthers(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		content, abandoned := wiretest.Content(2*mib), make(closeSignal)
		// Inline, so that the server's reader cannot be what notices.
		get.HandleDownload(r.services, func(_ context.Context, name []byte) ([]byte, network.Body, error) {
			if string(name) == "endless" {
				return nil, endless().ThenClose(abandoned), nil
			}
			return nil, network.Bytes(content), nil
		}, call.Inline())
		r.start()

		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		_, doomed, err := get.Download(ctx, r.to, []byte("endless"))
		wiretest.Must(t, err)
		defer doomed.Close()
		_, kept, err := get.Download(r.ctx, r.to, nil)
		wiretest.Must(t, err)
		defer kept.Close()

		cancel()
		wiretest.ErrorIs(t, failure(io.Copy(io.Discard, doomed)), call.Canceled)
		wiretest.Await(t, abandoned)
		got, err := io.ReadAll(kept)
		wiretest.Must(t, err)
		wiretest.SameBytes(t, got, content)
		r.expectSockets(2)
	})
}
