package client_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol"
)

var errBroken = &network.ClosedError{Cause: network.ErrPeerClosed}

func TestOnlyBrokenConnectionsAreRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for err, want := range map[error]bool{
			errBroken: true,
			fmt.Errorf("wrapped: %w", &client.DialError{Err: io.EOF}): true,
			&network.RemoteError{Message: "no"}:                       false,
			&network.BodyError{Err: io.EOF}:                           false,
			&network.ClosedError{Cause: client.ErrClosed}:             false,
			&network.ClosedError{Cause: protocol.ErrMalformed}:        false,
			&network.ClosedError{Cause: network.ErrFrameTooLarge}:     false,
			context.Canceled: false,
		} {
			wiretest.Equal(t, "retry after "+err.Error(), new(client.Retry).Again(t.Context(), err) == nil, want)
		}
	})
}

func TestRetryBacksOffGivesUpAndStartsAfreshAfterProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var retry client.Retry
		for range 2 {
			start, attempts := time.Now(), 1
			for retry.Again(t.Context(), errBroken) == nil {
				attempts++
			}
			if took := time.Since(start); took < 15*time.Second || took > 17*time.Second || attempts < 10 || attempts > 50 {
				t.Errorf("%d attempts in %v", attempts, took)
			}
			retry.Progress()
		}
	})
}

func TestRetryCanBeTurnedOffOrCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wiretest.ErrorIs(t, (&client.Retry{For: -1}).Again(t.Context(), errBroken), errBroken)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		err := new(client.Retry).Again(ctx, errBroken)
		wiretest.ErrorIs(t, err, context.Canceled)
		wiretest.ErrorIs(t, err, errBroken)
	})
}
