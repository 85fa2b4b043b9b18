// Package wiretest plays the other end of a connection, frame by frame.
package wiretest

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/blockd/blockd/protocol"
)

// Listen returns a listener on loopback, which is closed with the test.
func Listen(tb testing.TB) net.Listener {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(tb, err)
	tb.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Peer is a bare connection. Its methods fail the test, so only the test's own
// goroutine may use them.
type Peer struct {
	net.Conn
	tb testing.TB
}

// NewPeer closes nc with the test.
func NewPeer(tb testing.TB, nc net.Conn) *Peer {
	tb.Cleanup(func() { _ = nc.Close() })
	return &Peer{nc, tb}
}

// Dial connects to addr.
func Dial(tb testing.TB, addr string) *Peer {
	tb.Helper()
	nc, err := net.DialTimeout("tcp", addr, Patience)
	Must(tb, err)
	return NewPeer(tb, nc)
}

// Accept waits for the next connection to a listener from [Listen].
func Accept(tb testing.TB, listener net.Listener) *Peer {
	tb.Helper()
	defer time.AfterFunc(Patience, func() { _ = listener.Close() }).Stop()
	nc, err := listener.Accept()
	Must(tb, err)
	return NewPeer(tb, nc)
}

// Pair returns the two ends of a TCP connection.
func Pair(tb testing.TB) (net.Conn, *Peer) {
	tb.Helper()
	listener := Listen(tb)
	defer listener.Close()
	peer := Dial(tb, listener.Addr().String())
	return Accept(tb, listener).Conn, peer
}

// Frame encodes a message and its body.
func Frame(m protocol.Message, body []byte) []byte { return append(m.Append(nil), body...) }

// Send writes a message and its body.
func (p *Peer) Send(m protocol.Message, body []byte) {
	p.tb.Helper()
	p.SendRaw(Frame(m, body))
}

// SendRaw writes any bytes.
func (p *Peer) SendRaw(b []byte) {
	p.tb.Helper()
	_ = p.SetWriteDeadline(time.Now().Add(Patience))
	_, err := p.Write(b)
	Must(p.tb, err)
}

// Take reads exactly size bytes.
func (p *Peer) Take(size int64) []byte {
	p.tb.Helper()
	_ = p.SetReadDeadline(time.Now().Add(Patience))
	b := make([]byte, size)
	_, err := io.ReadFull(p, b)
	Must(p.tb, err)
	return b
}

// Expect reads the head of a message, which must be an M. Its body is left for
// [Peer.Take].
func Expect[M protocol.Message, P interface {
	*M
	Parse(head []byte) error
}](p *Peer) M {
	p.tb.Helper()
	head := p.Take(protocol.PrefixSize)
	prefix, err := protocol.ParsePrefix(head)
	Must(p.tb, err)
	head = append(head, p.Take(prefix.HeadLength-protocol.PrefixSize)...)
	var m M
	if prefix.Type != m.Type() {
		p.tb.Fatalf("got %v (%.200q), want %v", prefix.Type, head, m.Type())
	}
	Must(p.tb, P(&m).Parse(head))
	return m
}

// Drain reads until the other end hangs up, and returns how many bytes came.
func (p *Peer) Drain() int64 {
	p.tb.Helper()
	_ = p.SetReadDeadline(time.Now().Add(Patience))
	n, err := io.Copy(io.Discard, p.Conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		p.tb.Fatal("the connection stayed open")
	}
	return n
}
