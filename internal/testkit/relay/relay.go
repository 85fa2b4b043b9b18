// Package relay stands between a client and a server on loopback, and breaks
// their connections at chosen bytes.
package relay

import (
	"context"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Whole lets a connection carry all that the server sends.
const Whole = math.MaxInt64

// Relay forwards connections until its test ends.
type Relay struct {
	// Addr is for the client to dial.
	Addr string

	connections, delivered atomic.Int64
}

// Start relays to the server at target. Before it forwards connection n, counted
// from 0, it asks plan after how many of the server's bytes to cut it. The calls
// come one at a time, so plan may also change what the server holds.
func Start(tb testing.TB, target string, plan func(n int) int64) *Relay {
	tb.Helper()
	r := new(Relay)
	r.Addr = Serve(tb, target, func() Join {
		allowance := plan(int(r.connections.Add(1) - 1))
		return func(_ context.Context, client, server net.Conn) { r.forward(client, server, allowance) }
	})
	return r
}

// CutAfter is a plan that cuts the first connections after these numbers of bytes.
func CutAfter(allowances ...int64) func(int) int64 {
	return func(n int) int64 {
		if n < len(allowances) {
			return allowances[n]
		}
		return Whole
	}
}

// Connections is how many the client has made.
func (r *Relay) Connections() int { return int(r.connections.Load()) }

// Delivered is how many of the server's bytes were passed on.
func (r *Relay) Delivered() int64 { return r.delivered.Load() }

func (r *Relay) forward(client, server net.Conn, allowance int64) {
	var replies sync.WaitGroup
	defer replies.Wait()
	defer server.Close()
	replies.Go(func() {
		_, _ = io.CopyN(counted{client, &r.delivered}, server, allowance)
		// Not Close: a reset could take bytes with it that were to be delivered.
		if tcp, ok := client.(*net.TCPConn); ok {
			_ = tcp.CloseWrite()
		}
	})
	_, _ = io.Copy(server, client)
}

// counted counts ahead of writing, so that the total covers all that a client has read.
type counted struct {
	to    io.Writer
	total *atomic.Int64
}

func (c counted) Write(p []byte) (int, error) {
	c.total.Add(int64(len(p)))
	return c.to.Write(p)
}
