package lanes

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/blockd/blockd/internal/buffer"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol"
)

// An smux frame is: u8 version, u8 command, u16 length, u32 lane, little-endian.
const (
	headerSize   = 8
	commandOpen  = 0
	commandClose = 1
	commandData  = 2

	// laneCost covers a lane's state in smux, its reader and the copy of a write.
	laneCost = 16<<10 + writePiece
	// frameCost is smux's bookkeeping for one buffered frame, however small.
	frameCost = 96
)

// wire is the socket as smux sees it. On a server it reads each frame's header
// first, and so can refuse or wait before smux allocates anything.
type wire struct {
	net.Conn
	session *Session
	meter   network.Meter // nil on a client
	trusted atomic.Bool

	// smux's reader's.
	in   *bufio.Reader
	left int // of the current frame

	// smux's writer's.
	writeDue time.Time
	writing  atomic.Bool

	mu      sync.Mutex
	unread  map[uint32]*backlog // nil once released
	charged int64               // for the session itself
}

// backlog is what smux holds for one lane.
type backlog struct {
	bytes, cost int64
	lane        *lane // nil until it is accepted
	peerClosed  bool
}

func newWire(s *Session, nc net.Conn, meter network.Meter) *wire {
	return &wire{Conn: nc, session: s, meter: meter, unread: map[uint32]*backlog{}}
}

func (w *wire) Read(p []byte) (n int, err error) {
	if w.left == 0 {
		err = w.beginFrame()
	}
	if err == nil {
		n, err = w.in.Read(p[:min(len(p), w.left)])
		w.left -= n
	}
	if errors.Is(err, io.EOF) {
		err = network.ErrPeerClosed
	}
	if err != nil {
		w.session.Abort(err)
		return n, w.session.Err()
	}
	return n, nil
}

func (w *wire) beginFrame() error {
	if w.in == nil {
		if err := w.charge(sessionCost, func() error { w.charged = sessionCost; return nil }); err != nil {
			return err
		}
		w.in = bufio.NewReaderSize(w.Conn, 64<<10)
	}
	header, err := w.in.Peek(headerSize)
	if err != nil {
		return err
	}
	w.session.progress.Touch()
	length, id := int64(binary.LittleEndian.Uint16(header[2:])), binary.LittleEndian.Uint32(header[4:])
	w.left = headerSize + int(length)
	switch header[1] {
	case commandOpen:
		return w.charge(laneCost, func() error { return w.opened(id) })
	case commandData:
		// smux rounds a frame's buffer up to a power of two.
		cost := frameCost + int64(1)<<bits.Len64(uint64(max(length, 1)-1))
		return w.charge(cost, func() error { return w.arrived(id, length, cost) })
	case commandClose:
		w.closedByPeer(id)
	}
	return nil
}

var errNoSuchLane = errors.New("the lane is closed")

// charge takes memory, and gives it back unless record, run under the lock, succeeds.
func (w *wire) charge(cost int64, record func() error) error {
	if w.meter == nil {
		return nil
	}
	if err := w.meter.Take(w.session.ctx, cost); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	err := net.ErrClosed
	if w.unread != nil {
		err = record()
	}
	if err != nil {
		w.meter.Give(cost)
	}
	if errors.Is(err, errNoSuchLane) {
		return nil // smux drops the frame
	}
	return err
}

func (w *wire) opened(id uint32) error {
	if w.unread[id] != nil {
		return fmt.Errorf("%w: lane %d was opened twice", protocol.ErrMalformed, id)
	}
	if len(w.unread) >= maxUntrusted && !w.trusted.Load() {
		return fmt.Errorf("the peer opened more than %d lanes before it authenticated", maxUntrusted)
	}
	if len(w.unread) == Max {
		return fmt.Errorf("the peer opened more than %d lanes", Max)
	}
	w.unread[id] = &backlog{}
	return nil
}

func (w *wire) arrived(id uint32, bytes, cost int64) error {
	b := w.unread[id]
	if b == nil || bytes == 0 {
		return errNoSuchLane
	}
	// smux tells the peer of a read a moment before consumed hears of it.
	if b.bytes+bytes > 2*window {
		return fmt.Errorf("%w: lane %d was sent more than its window", protocol.ErrMalformed, id)
	}
	b.bytes, b.cost = b.bytes+bytes, b.cost+cost
	return nil
}

func (w *wire) attach(l *lane) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if b := w.unread[l.id]; b != nil {
		if b.lane = l; b.peerClosed {
			l.hearClose()
		}
	}
}

func (w *wire) closedByPeer(id uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if b := w.unread[id]; b != nil {
		if b.peerClosed = true; b.lane != nil {
			b.lane.hearClose()
		}
	}
}

func (w *wire) consumed(id uint32, bytes int) {
	if w.meter == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if b := w.unread[id]; b != nil && b.bytes > 0 {
		cost := b.cost * int64(bytes) / b.bytes
		b.bytes, b.cost = b.bytes-int64(bytes), b.cost-cost
		w.meter.Give(cost)
	}
}

func (w *wire) forget(id uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if b := w.unread[id]; b != nil {
		delete(w.unread, id)
		w.meter.Give(laneCost + b.cost)
	}
}

func (w *wire) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, b := range w.unread {
		w.charged += laneCost + b.cost
	}
	if w.charged > 0 {
		w.meter.Give(w.charged)
	}
	w.unread, w.charged = nil, 0
}

// WriteBuffers spares smux a buffer of its own for each session.
func (w *wire) WriteBuffers(parts [][]byte) (int, error) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	frame := buffer.Get(size)
	defer frame.Release()
	frame.B = frame.B[:0]
	for _, part := range parts {
		frame.B = append(frame.B, part...)
	}
	return w.Write(frame.B)
}

// Write has a deadline of its own, since none of a lane's reaches a queued frame.
func (w *wire) Write(p []byte) (int, error) {
	s := w.session
	if now := time.Now(); w.writeDue.Sub(now) < s.idleTimeout {
		w.writeDue = now.Add(s.idleTimeout + s.idleTimeout/8)
		_ = w.SetWriteDeadline(w.writeDue)
	}
	if err := s.Err(); err != nil {
		return 0, err // after the deadline was set, which may have undone Abort's
	}
	s.progress.Touch()
	w.writing.Store(true)
	n, err := w.Conn.Write(p)
	w.writing.Store(false)
	if err != nil {
		s.Abort(err)
		return n, s.Err()
	}
	s.progress.Touch()
	return n, nil
}
