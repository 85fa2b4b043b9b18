package bare

import (
	"bufio"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/protocol/blockmsg"
)

const (
	largestCopied = 16 << 10 // at this size, one write for many blocks still beat a sendfile for each
	batchSize     = 256 << 10
)

// batch has room for the reply that takes it past batchSize.
type batch [batchSize + 2*largestCopied]byte

// Batches are borrowed, so that a thousand connections keep reusing the few that are in the processor's cache.
var batches = sync.Pool{New: func() any { return new(batch) }}

// conn has one stream at a time, as every load here does.
type conn struct {
	socket *net.TCPConn
	raw    syscall.RawConn
	in     *bufio.Reader
	out    []byte

	apps   map[string]app
	app    app
	stream *blockmsg.FetchShuffleBlocks
}

func serve(socket *net.TCPConn, apps map[string]app) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	tuneForSameHost(socket, raw)
	c := &conn{socket: socket, raw: raw, in: bufio.NewReaderSize(socket, 16<<10), apps: apps}
	for {
		if _, err := c.in.Peek(1); err != nil {
			return err
		}
		if err := c.answerAllBuffered(); err != nil {
			return err
		}
	}
}

// tuneForSameHost does as blockd does, so that the baseline stays a ceiling.
func tuneForSameHost(socket *net.TCPConn, raw syscall.RawConn) {
	local, _ := socket.LocalAddr().(*net.TCPAddr)
	remote, _ := socket.RemoteAddr().(*net.TCPAddr)
	if local.IP.Equal(remote.IP) {
		_ = socket.SetWriteBuffer(1 << 20)
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") })
	}
}

func (c *conn) answerAllBuffered() error {
	borrowed := batches.Get().(*batch) //nolint:forcetypeassert // the pool holds nothing else
	defer batches.Put(borrowed)
	c.out = borrowed[:0]
	for c.in.Buffered() > 0 {
		if err := c.answerOne(); err != nil {
			return err
		}
	}
	return c.flush()
}

func (c *conn) answerOne() error {
	start, err := c.in.Peek(protocol.PrefixSize)
	if err != nil {
		return err
	}
	prefix, err := protocol.ParsePrefix(start)
	if err != nil {
		return err
	}
	frame, err := c.in.Peek(int(prefix.FrameLength))
	if err != nil {
		return err
	}
	_, _ = c.in.Discard(len(frame))
	if prefix.Type == protocol.TypeChunkFetchRequest {
		return c.answerChunk(frame)
	}
	return c.answerRPC(frame[:prefix.HeadLength], frame[prefix.HeadLength:])
}

// answerRPC opens a stream, and merely acknowledges anything else.
func (c *conn) answerRPC(head, body []byte) error {
	var request protocol.RPCRequest
	message, err := blockmsg.Parse(body)
	if err := errors.Join(err, request.Parse(head)); err != nil {
		return err
	}
	var reply []byte
	if open, ok := message.(*blockmsg.FetchShuffleBlocks); ok {
		c.app, c.stream = c.apps[open.AppID], open
		reply = (&blockmsg.StreamHandle{StreamID: request.ID, NumChunks: int32(len(open.MapIDs))}).Append(nil)
	}
	c.out = append(protocol.RPCResponse{ID: request.ID, BodySize: int64(len(reply))}.Append(c.out), reply...)
	return nil
}

func (c *conn) answerChunk(head []byte) error {
	var request protocol.ChunkFetchRequest
	if err := request.Parse(head); err != nil {
		return err
	}
	i, size := request.Chunk.Index, c.app.BlockSize
	file, offset := int(c.app.files[c.stream.MapIDs[i]].Fd()), c.app.Offset(c.stream.ReduceIDs.Values[i])
	c.out = protocol.ChunkFetchSuccess{Chunk: request.Chunk, BodySize: int64(size)}.Append(c.out)
	if size > largestCopied {
		return c.sendFile(file, offset, size)
	}
	end := len(c.out) + size
	if _, err := unix.Pread(file, c.out[len(c.out):end], offset); err != nil {
		return err
	}
	if c.out = c.out[:end]; end >= batchSize {
		return c.flush()
	}
	return nil
}

func (c *conn) flush() error {
	if len(c.out) == 0 {
		return nil
	}
	_, err := c.socket.Write(c.out)
	c.out = c.out[:0]
	return err
}

// sendFile sends the batch and then a range of a file. MSG_MORE joins the two in one segment.
func (c *conn) sendFile(file int, offset int64, size int) error {
	pending, end := c.out, offset+int64(size)
	c.out = c.out[:0]
	var err error
	waitErr := c.raw.Write(func(fd uintptr) bool {
		for err = nil; offset < end && (err == nil || errors.Is(err, unix.EINTR)); {
			var n int
			if len(pending) > 0 {
				n, err = unix.SendmsgN(int(fd), pending, nil, nil, unix.MSG_MORE)
				pending = pending[n:]
			} else if n, err = unix.Sendfile(int(fd), file, &offset, int(end-offset)); n == 0 {
				err = io.ErrUnexpectedEOF
			}
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return errors.Join(waitErr, err)
}
