package network

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// sendfileSlice bounds one call, which holds a thread and the file's disk.
const sendfileSlice = 2 << 20

type platformSocket struct {
	transfer *transfer // made on first use, and reused so that a body costs no allocation

	// tryWrite's, kept here for the same reason.
	unsent []byte
	onTry  func(fd uintptr) bool
}

// transfer is the state of one sendfile, kept across waits for the socket.
type transfer struct {
	conn   *Conn
	lead   []byte
	file   interface{ Control(func(uintptr)) error }
	offset int64
	left   int64
	socket int
	err    error

	// Method values, which would be allocated at each use.
	onWritable func(fd uintptr) bool
	onFile     func(fd uintptr)
}

// sendfile writes lead, and then as much of the body as sendfile can take: all
// of it, or nothing if the connection, body or file system does not allow it.
//
// The standard library's sendfile uses the file's shared offset, so it cannot
// serve one descriptor to many connections.
func (s *socket) sendfile(lead []byte, body *Body) error {
	file := body.descriptor()
	if s.raw == nil || file == nil || body.size == 0 {
		return s.write(lead)
	}
	t := s.transfer
	if t == nil {
		t = &transfer{conn: s.conn}
		t.onWritable, t.onFile = t.advance, t.sendSlice
		s.transfer = t
	}
	s.cork(true)
	t.lead, t.file, t.offset, t.left, t.err = lead, file, body.offset, body.size, nil
	err := s.raw.Write(t.onWritable)
	t.lead, t.file = nil, nil

	sent := body.size - t.left
	body.skip(sent)
	s.conn.config.Counters.CopiedBytes.Add(int64(len(lead)))
	s.conn.config.Counters.SendfileBytes.Add(sent)
	if err == nil && t.err != nil && !lacksSendfile(t.err) {
		err = fmt.Errorf("in the middle of a body: %w", t.err)
	}
	if err != nil {
		return s.conn.fail(err)
	}
	return nil
}

// advance returns false to wait until the socket has room. The file is borrowed
// for one slice at a time, so a slow peer holds neither it nor its disk.
func (t *transfer) advance(socket uintptr) (done bool) {
	t.socket = int(socket)
	for t.left > 0 {
		if len(t.lead) > 0 {
			t.sendLead()
		} else if err := t.file.Control(t.onFile); err != nil {
			t.err = err
		}
		switch {
		case t.err == nil:
			t.conn.progress.Touch()
			if t.err = t.conn.Err(); t.err != nil {
				return true
			}
		case errors.Is(t.err, unix.EAGAIN):
			t.err = nil
			return false
		case !errors.Is(t.err, unix.EINTR):
			return true
		}
	}
	return true
}

func (t *transfer) sendLead() {
	n, err := unix.Write(t.socket, t.lead)
	if t.err = err; err == nil {
		t.lead = t.lead[n:]
	}
}

func (t *transfer) sendSlice(file uintptr) {
	n, err := unix.Sendfile(t.socket, int(file), &t.offset, int(min(t.left, sendfileSlice)))
	switch {
	case errors.Is(err, unix.EAGAIN):
		t.err = err
	case err != nil:
		t.err = os.NewSyscallError("sendfile", err)
	case n == 0:
		t.err = errShortBody
	default:
		t.err = nil
		t.left -= int64(n)
	}
}

func lacksSendfile(err error) bool {
	failed, ok := errors.AsType[*os.SyscallError](err)
	return ok && failed.Syscall == "sendfile" &&
		(errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported))
}

// tryWrite returns how much the socket took without waiting. An error shows again
// when the rest is written.
func (s *socket) tryWrite(p []byte) int {
	if s.onTry == nil {
		s.onTry = func(fd uintptr) bool {
			if n, err := unix.Write(int(fd), s.unsent); err == nil {
				s.unsent = s.unsent[n:]
			}
			return true
		}
	}
	s.unsent = p
	_ = s.raw.Write(s.onTry)
	n := len(p) - len(s.unsent)
	s.unsent = nil
	if n > 0 {
		s.cork(false)
		s.conn.config.Counters.CopiedBytes.Add(int64(n))
		s.conn.progress.Touch()
	}
	return n
}

// cork makes the kernel send only full segments. Without it every sendfile ends
// one, and a run of 16 KiB blocks pays for four times the packets.
func (s *socket) cork(on bool) {
	if s.corked == on {
		return
	}
	s.corked = on
	value := 0
	if on {
		value = 1
	}
	// If this fails the socket is broken, and the next write says so.
	_ = s.raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_CORK, value) })
}

// sinceDelivery is how long ago the kernel last both sent data and heard an
// acknowledgement. Either alone goes on while a peer is dead or stuck.
func (s *socket) sinceDelivery() (since time.Duration, ok bool) {
	if s.raw == nil {
		return 0, false
	}
	var info *unix.TCPInfo
	var err error
	if s.raw.Control(func(fd uintptr) {
		info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	}) != nil || err != nil {
		return 0, false
	}
	return time.Duration(max(info.Last_data_sent, info.Last_ack_recv)) * time.Millisecond, true
}
