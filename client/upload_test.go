package client_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol"
)

func TestUploadsShareAConnectionEvenAfterABadBody(t *testing.T) {
	d, ctx := served(t, client.Config{}), wiretest.Context(t)
	file := wiretest.File(t, content)
	for _, size := range []int64{0, small, large} {
		reply, err := d.Upload(ctx, d.addr, content[:10], network.FileRange(file, 10, size))
		wiretest.Must(t, err)
		wiretest.SameBytes(t, reply, content[:10+size])

		_, err = d.Upload(ctx, d.addr, nil, network.FileRange(file, 1, int64(len(content))))
		_ = wiretest.ErrorAs[*network.BodyError](t, err)
	}
	wiretest.Equal(t, "dials", d.dials.Load(), 1)
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEarlyRefusalStopsAnUpload(t *testing.T) {
	d, accept := scripted(t, client.Config{})
	done := inBackground(func() ([]byte, error) {
		return d.Upload(t.Context(), d.addr, nil, network.Reader(endless{}, 1<<50))
	})
	peer := accept()
	peer.Send(protocol.RPCFailure{ID: wiretest.Expect[protocol.UploadStream](peer).ID, Error: "full"}, nil)
	wiretest.Equal(t, "refusal", wiretest.ErrorAs[*network.RemoteError](t, wiretest.Await(t, done)).Message, "full")
	peer.Drain()
}

func TestCancelledUploadClosesItsConnection(t *testing.T) {
	for name, size := range map[string]int64{"while sending": 1 << 50, "while awaiting the reply": 0} {
		t.Run(name, func(t *testing.T) {
			d, accept := scripted(t, client.Config{})
			ctx, cancel := context.WithCancel(t.Context())
			done := inBackground(func() ([]byte, error) { return d.Upload(ctx, d.addr, nil, network.Reader(endless{}, size)) })
			peer := accept()
			wiretest.Expect[protocol.UploadStream](peer)
			time.AfterFunc(10*time.Millisecond, cancel)
			wiretest.Equal(t, "error", wiretest.Await(t, done), context.Canceled)
			peer.Drain()
		})
	}
}

func TestUploadThatCannotStartClosesItsBody(t *testing.T) {
	d, file := served(t, client.Config{}), wiretest.File(t, nil)
	d.Close()
	_, err := d.Upload(t.Context(), d.addr, nil, network.FileRange(file, 0, 0).ThenClose(file))
	wiretest.ErrorIs(t, err, client.ErrClosed)
	wiretest.ErrorIs(t, file.Close(), os.ErrClosed)
}
