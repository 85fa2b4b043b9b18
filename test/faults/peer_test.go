//go:build faults && linux

package faults

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/protocol/blockmsg"
)

// peer is a bare connection, which can misbehave as no client would.
type peer struct {
	*net.TCPConn
	unwatch func() bool
}

// dial returns a peer whose reads and writes end with ctx.
func dial(ctx context.Context, addr string) (peer, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return peer{}, err
	}
	tcp := conn.(*net.TCPConn) //nolint:forcetypeassert // it was dialled as one
	return peer{tcp, context.AfterFunc(ctx, func() { _ = tcp.SetDeadline(time.Unix(1, 0)) })}, nil
}

func (r *rig) dial() peer {
	r.t.Helper()
	p, err := dial(within(r.t, 2*patience), r.Addr)
	must(r.t, err)
	r.t.Cleanup(p.vanish)
	return p
}

// vanish resets the connection, which leaves no port in TIME_WAIT.
func (p peer) vanish() {
	p.unwatch()
	_ = p.SetLinger(0)
	_ = p.Close()
}

// streamRequest is a frame that opens a stream of map 0's first block, many times over.
func streamRequest(execID string, blocks int) []byte {
	m := &blockmsg.FetchShuffleBlocks{AppID: app, ExecID: execID, MapIDs: []int64{0}}
	m.ReduceIDs.Add(make([]int32, blocks)...)
	body := m.Append(nil)
	return append(protocol.RPCRequest{ID: 1, BodySize: int64(len(body))}.Append(nil), body...)
}

// open sends a streamRequest, and returns the stream's id.
func (p peer) open(request []byte) (int64, error) {
	if _, err := p.Write(request); err != nil {
		return 0, err
	}
	size, err := p.expect(protocol.TypeRPCResponse)
	if err != nil {
		return 0, err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(p, body); err != nil {
		return 0, err
	}
	reply, err := blockmsg.Parse(body)
	if handle, ok := reply.(*blockmsg.StreamHandle); ok {
		return handle.StreamID, nil
	}
	return 0, fmt.Errorf("the reply is %v (%w)", reply, err)
}

// chunkRequests asks for the first count chunks of a stream.
func chunkRequests(stream int64, count int) (frames []byte) {
	for i := range int32(count) {
		frames = protocol.ChunkFetchRequest{Chunk: protocol.ChunkID{Stream: stream, Index: i}}.Append(frames)
	}
	return frames
}

// ask opens a stream of count chunks, and asks for them all.
func (p peer) ask(execID string, count int) error {
	stream, err := p.open(streamRequest(execID, count))
	if err == nil {
		_, err = p.Write(chunkRequests(stream, count))
	}
	return err
}

// wrongReply is usually a failure reply, which would cost Spark a stage.
type wrongReply struct{ error }

// expect reads the head of a reply, and returns the size of its body.
func (p peer) expect(kind protocol.Type) (int64, error) {
	start := make([]byte, protocol.PrefixSize)
	if _, err := io.ReadFull(p, start); err != nil {
		return 0, err
	}
	prefix, err := protocol.ParsePrefix(start)
	if err != nil {
		return 0, wrongReply{err}
	}
	rest := make([]byte, prefix.HeadLength-protocol.PrefixSize)
	if _, err := io.ReadFull(p, rest); err != nil {
		return 0, err
	}
	if prefix.Type != kind {
		return 0, wrongReply{fmt.Errorf("got a %v, not a %v: %q", prefix.Type, kind, rest)}
	}
	return prefix.FrameLength - prefix.HeadLength, nil
}

// receive reads the next bytes, which must be want.
func (p peer) receive(want []byte) error {
	got := make([]byte, min(len(want), 64<<10))
	for len(want) > 0 {
		n, err := p.Read(got[:min(len(got), len(want))])
		if err != nil {
			return fmt.Errorf("with %d bytes to go: %w", len(want), err)
		}
		if !bytes.Equal(got[:n], want[:n]) {
			return fmt.Errorf("wrong bytes, with %d to go", len(want))
		}
		want = want[n:]
	}
	return nil
}
