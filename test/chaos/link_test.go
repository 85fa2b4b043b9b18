package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/shuffle"
)

// link is the quality of a client's connections.
type link bool

const (
	reliable   link = true
	unreliable link = false
)

// client returns one for an actor. On a reliable link it outwaits any restart.
// On an unreliable one it soon gives up, so that its failures are seen too.
func (w *world) client(quality link) *shuffle.Client {
	config := shuffle.Config{App: "chaos", RetryFor: patience}
	if quality == unreliable {
		config.RetryFor = 50 * time.Millisecond
		config.Transport.Dial = w.faultyDialer()
	}
	c := shuffle.NewClient(config)
	w.t.Cleanup(c.Close)
	return c
}

// lostConnection reports whether err is what a cut or a restart may cause. A node
// is busy while it clears away an upload that was cut.
func lostConnection(err error) bool {
	_, closed := errors.AsType[*network.ClosedError](err)
	_, undialled := errors.AsType[*client.DialError](err)
	return (closed || undialled || errors.Is(err, call.Unavailable) || errors.Is(err, call.Busy)) &&
		!errors.Is(err, protocol.ErrMalformed) && !errors.Is(err, context.DeadlineExceeded)
}

func (w *world) faultyDialer() func(context.Context, string) (net.Conn, error) {
	stream := w.dialers.Add(1) << 32
	var dials atomic.Uint64
	return func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return nil, err
		}
		c := &faultyConn{Conn: conn, tally: &w.tally, random: rand.New(rand.NewPCG(*seed, stream+dials.Add(1)))}
		c.untilFault = c.nextFault()
		return c, nil
	}
}

// faultyConn stalls or is cut at some byte, in either direction.
type faultyConn struct {
	net.Conn
	tally *tally

	mu         sync.Mutex
	random     *rand.Rand
	untilFault int
}

// nextFault is as likely to fall in the first frame as megabytes later.
func (c *faultyConn) nextFault() int { return 1 + c.random.IntN(1<<(4+c.random.IntN(20))) }

// move does one read or write, which ends where the next fault is due.
func (c *faultyConn) move(p []byte, do func([]byte) (int, error)) (int, error) {
	c.mu.Lock()
	allowed := c.untilFault
	c.mu.Unlock()
	n, err := do(p[:min(len(p), allowed)])

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.untilFault -= n; c.untilFault > 0 {
		return n, err
	}
	c.untilFault = c.nextFault()
	if c.random.IntN(2) == 0 {
		c.tally.add("cut")
		_ = c.Close()
	} else {
		c.tally.add("stall")
		pause(context.Background(), c.random, 200*time.Millisecond)
	}
	return n, err
}

func (c *faultyConn) Read(p []byte) (int, error) { return c.move(p, c.Conn.Read) }

func (c *faultyConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = c.move(p[written:], c.Conn.Write)
		written += n
	}
	return written, err
}
