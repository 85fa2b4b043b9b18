package client_test

import (
	"context"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol"
)

func TestStreamsReadToTheEndShareAConnection(t *testing.T) {
	d, ctx := served(t, client.Config{}), wiretest.Context(t)
	_, err := d.download(ctx, "no size")
	_ = wiretest.ErrorAs[*network.RemoteError](t, err)
	for _, size := range []int{large, 0, small} {
		got, err := d.download(ctx, strconv.Itoa(size))
		wiretest.Must(t, err)
		wiretest.SameBytes(t, got, content[:size])
	}
	wiretest.Equal(t, "dials", d.dials.Load(), 1)
}

// stalledDownload has received the start of a body whose rest never comes.
func stalledDownload(t *testing.T, ctx context.Context) (*dialer, *client.Download, *wiretest.Peer) {
	d, accept := scripted(t, client.Config{})
	d.acquire(t).Release()
	peer := accept()
	var download *client.Download
	opened := inBackground(func() (_ []byte, err error) {
		download, err = d.Stream(ctx, d.addr, "s")
		return nil, err
	})
	wiretest.Expect[protocol.StreamRequest](peer)
	peer.Send(protocol.StreamResponse{Name: "s", BodySize: 5 << 30}, []byte("start"))
	wiretest.Must(t, wiretest.Await(t, opened))
	t.Cleanup(func() { _ = download.Close() })
	wiretest.Equal(t, "size", download.Size(), 5<<30)
	_, err := io.ReadFull(download, make([]byte, len("start")))
	wiretest.Must(t, err)
	return d, download, peer
}

func TestDownloadCutShortIsAnError(t *testing.T) {
	_, download, peer := stalledDownload(t, t.Context())
	wiretest.Must(t, peer.Close())
	_, err := io.ReadAll(download)
	wiretest.ErrorIs(t, err, network.ErrPeerClosed)
}

func TestContextInterruptsARead(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, download, _ := stalledDownload(t, ctx)
	read := inBackground(func() ([]byte, error) { return io.ReadAll(download) })
	time.AfterFunc(10*time.Millisecond, cancel)
	wiretest.Equal(t, "error", wiretest.Await(t, read), context.Canceled)
}

func TestClosingADownloadEarlyClosesItsConnection(t *testing.T) {
	_, download, peer := stalledDownload(t, t.Context())
	wiretest.Must(t, download.Close())
	wiretest.Equal(t, "further bytes", peer.Drain(), 0)
}

func TestForgottenDownloadDoesNotBlockClose(t *testing.T) {
	d, download, _ := stalledDownload(t, t.Context())
	d.Close()
	_, err := io.ReadAll(download)
	wiretest.ErrorIs(t, err, client.ErrClosed)
}
