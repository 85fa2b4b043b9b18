package client_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	small = 100
	large = 4 << 20
)

var content = wiretest.Content(2 * large)

// piece is the body of the chunk at an index.
func piece(index, size int) []byte { return content[index:][:size] }

// dialer is a client that counts its connections.
type dialer struct {
	*client.Client
	addr  string
	dials atomic.Int32
}

func newDialer(tb testing.TB, listener net.Listener, config client.Config) *dialer {
	d := &dialer{addr: listener.Addr().String()}
	config.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
		d.dials.Add(1)
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	d.Client = client.New(config)
	tb.Cleanup(d.Close)
	return d
}

func (d *dialer) acquire(tb testing.TB) *client.Conn {
	tb.Helper()
	conn, err := d.Acquire(wiretest.Context(tb), d.addr)
	wiretest.Must(tb, err)
	tb.Cleanup(conn.Release)
	return conn
}

// scripted returns a client whose server the test plays by hand.
func scripted(t *testing.T, config client.Config) (d *dialer, accept func() *wiretest.Peer) {
	listener := wiretest.Listen(t)
	return newDialer(t, listener, config), func() *wiretest.Peer { return wiretest.Accept(t, listener) }
}

// served returns a client of a real server. The call "open" offers chunks of the
// given sizes, of which a negative one is refused; other calls are echoed. A
// stream's name is its size. An upload is answered with its meta and body.
func served(tb testing.TB, config client.Config, sizes ...int) *dialer {
	chunks := server.Stream{Chunks: len(sizes), Chunk: func(_ context.Context, r server.ChunkRequest) (network.Body, error) {
		if sizes[r.Index] < 0 {
			return network.Body{}, errors.New("missing")
		}
		return network.Bytes(piece(r.Index, sizes[r.Index])), nil
	}}
	handlers := server.Handlers{
		RPC: func(ctx context.Context, request *server.Request) ([]byte, error) {
			if string(request.Body) != "open" {
				return request.Body, nil
			}
			id, err := request.Peer.OpenStream(ctx, chunks)
			return binary.BigEndian.AppendUint64(nil, uint64(id)), err
		},
		Stream: func(_ context.Context, _ *server.Peer, name string) (network.Body, error) {
			size, err := strconv.Atoi(name)
			return network.Bytes(content[:size]), err
		},
		Upload: func(_ context.Context, _ *server.Peer, meta []byte, body *network.Payload) ([]byte, error) {
			uploaded, err := body.Bytes()
			return append(meta, uploaded...), err
		},
	}
	s, err := server.New(server.Config{})
	wiretest.Must(tb, err)
	listener := wiretest.Listen(tb)
	go func() { _ = s.Serve(listener, handlers) }()
	tb.Cleanup(func() {
		s.Close()
		wiretest.Equal(tb, "the server's load", s.Stats(), server.Stats{})
	})
	return newDialer(tb, listener, config)
}

func open(tb testing.TB, conn *client.Conn) int64 {
	tb.Helper()
	id, err := conn.Call(tb.Context(), []byte("open"))
	wiretest.Must(tb, err)
	return int64(binary.BigEndian.Uint64(id))
}

func (d *dialer) download(ctx context.Context, name string) ([]byte, error) {
	download, err := d.Stream(ctx, d.addr, name)
	if err != nil {
		return nil, err
	}
	defer download.Close()
	return io.ReadAll(download)
}

// inBackground is for a request that the test's own goroutine must answer.
func inBackground(request func() ([]byte, error)) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := request()
		done <- err
	}()
	return done
}

// expectSilence can miss bytes that are late, but never sees any that were not sent.
func expectSilence(t *testing.T, peer *wiretest.Peer) {
	t.Helper()
	wiretest.Must(t, peer.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	_, err := peer.Read(make([]byte, 1))
	wiretest.ErrorIs(t, err, os.ErrDeadlineExceeded)
}
