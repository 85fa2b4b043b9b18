package network

import (
	"net"
	"syscall"
)

// writeSlice bounds one write, so that a long one shows as progress.
const writeSlice = 256 << 10

// socket is the output side of the connection. Writing needs the outbox's turn.
type socket struct {
	net.Conn
	conn *Conn
	raw  syscall.RawConn // nil unless the connection is plain TCP
	// corked is set from a sendfile until the next plain write, which may be empty.
	corked bool
	platformSocket
}

func (s *socket) init(c *Conn, nc net.Conn) {
	s.Conn, s.conn = nc, c
	if tcp, ok := nc.(*net.TCPConn); ok {
		s.raw, _ = tcp.SyscallConn() // without it, bodies are copied
	}
}

func (s *socket) write(p []byte) error {
	for len(p) > 0 {
		n, err := s.Write(p[:min(len(p), writeSlice)])
		if err != nil {
			return s.conn.fail(err)
		}
		s.conn.config.Counters.CopiedBytes.Add(int64(n))
		s.conn.progress.Touch()
		p = p[n:]
	}
	s.cork(false)
	return nil
}

// closeWrite reports whether the peer was told.
func (s *socket) closeWrite() bool {
	half, ok := s.Conn.(interface{ CloseWrite() error })
	return ok && half.CloseWrite() == nil
}
