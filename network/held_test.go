package network_test

import (
	"net"
	"slices"
	"testing"
	"time"

	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol"
)

// acknowledger answers each upload from the reader, with its meta.
type acknowledger struct {
	network.Handler
	conn *network.Conn
}

func (a acknowledger) Upload(id int64, meta []byte, body *network.Payload) error {
	if _, err := body.Bytes(); err != nil {
		return err
	}
	return a.conn.RespondFromReader(id, meta)
}

func TestHeldRepliesLeaveTogetherBeforeTheReaderWaits(t *testing.T) {
	t.Run("pipe", func(t *testing.T) {
		near, far := net.Pipe() // on which one write is one read
		testHeldReplies(t, near, far)
	})
	t.Run("TCP", func(t *testing.T) {
		listener := wiretest.Listen(t)
		near, err := net.Dial("tcp", listener.Addr().String())
		wiretest.Must(t, err)
		far, err := listener.Accept()
		wiretest.Must(t, err)
		testHeldReplies(t, near, far)
	})
}

func testHeldReplies(t *testing.T, near, far net.Conn) {
	wiretest.Must(t, near.SetDeadline(time.Now().Add(wiretest.Patience)))
	conn := network.NewConn(far, network.Config{})
	ended := make(chan error)
	go func() { ended <- conn.Run(acknowledger{conn.Refuser(), conn}) }()
	defer func() {
		_ = near.Close()
		wiretest.ErrorIs(t, <-ended, net.ErrClosed)
	}()

	var uploads, replies []byte
	for id := range int64(10) {
		uploads = append(uploads, wiretest.Frame(protocol.UploadStream{ID: id, Meta: []byte("m"), BodySize: 1}, []byte("b"))...)
		replies = append(replies, wiretest.Frame(protocol.RPCResponse{ID: id, BodySize: 1}, []byte("m"))...)
	}
	unfinished := protocol.UploadStream{ID: 10, BodySize: 1}.Append(nil)
	_, err := near.Write(slices.Concat(uploads, unfinished))
	wiretest.Must(t, err)
	got := make([]byte, 2*len(replies))
	n, err := near.Read(got)
	wiretest.Must(t, err)
	wiretest.SameBytes(t, got[:n], replies)
}
