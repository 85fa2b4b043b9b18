package auth

import (
	"errors"
	"io"
	"net"
)

// Peek waits for a connection's next byte without consuming it, within the caller's read
// deadline. Use the returned connection from then on. On Unix a *net.TCPConn comes back
// as itself, which keeps sendfile; anything else is wrapped.
func Peek(nc net.Conn) (first byte, same net.Conn, err error) {
	if tcp, ok := nc.(*net.TCPConn); ok {
		if first, err := peekSocket(tcp); !errors.Is(err, errors.ErrUnsupported) {
			return first, nc, err
		}
	}
	peeked, ok := nc.(*peekedConn)
	if !ok {
		peeked = &peekedConn{Conn: nc}
	}
	if !peeked.pending {
		if _, err := io.ReadFull(peeked.Conn, peeked.next[:]); err != nil {
			return 0, nc, err
		}
		peeked.pending = true
	}
	return peeked.next[0], peeked, nil
}

// peekedConn replays one byte.
type peekedConn struct {
	net.Conn
	next    [1]byte
	pending bool
}

func (c *peekedConn) Read(p []byte) (int, error) {
	if c.pending && len(p) > 0 {
		p[0], c.pending = c.next[0], false
		return 1, nil
	}
	return c.Conn.Read(p)
}

func (c *peekedConn) CloseWrite() error { return closeWrite(c.Conn) }
