package client

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol"
)

// Retry paces the attempts at one job that is safe to repeat. The zero value works.
type Retry struct {
	// For is how long to go on failing before giving up. The default is 15
	// seconds, as long as Spark waits for a restart. Negative means one attempt.
	For time.Duration

	failingSince time.Time
	pause        time.Duration
}

// Again returns nil, after a pause, if the job should be tried again, and
// otherwise the error to give up with. Only a connection that broke or could
// not be made is worth another try.
func (r *Retry) Again(ctx context.Context, err error) error {
	const firstPause, longestPause = 20 * time.Millisecond, time.Second
	if !transient(err) {
		return err
	}
	if r.failingSince.IsZero() {
		r.failingSince, r.pause = time.Now(), firstPause
	}
	if time.Since(r.failingSince) >= cmp.Or(r.For, 15*time.Second) {
		return err
	}
	// Jitter keeps the clients of a restarted server from coming back as one.
	pause := r.pause/2 + rand.N(r.pause/2)
	r.pause = min(2*r.pause, longestPause)
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return errors.Join(context.Cause(ctx), err)
	}
}

// Progress says that the job has moved on, so the next failure starts afresh.
func (r *Retry) Progress() { r.failingSince = time.Time{} }

func transient(err error) bool {
	if _, ok := errors.AsType[*DialError](err); ok {
		return true
	}
	_, closed := errors.AsType[*network.ClosedError](err)
	return closed && !errors.Is(err, ErrClosed) &&
		!errors.Is(err, protocol.ErrMalformed) && !errors.Is(err, network.ErrFrameTooLarge)
}
