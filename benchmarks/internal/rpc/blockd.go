package rpc

import (
	"context"
	"errors"
	"io"
	"net"
	"os"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/server"
)

var (
	blockdService = call.Service{Name: "bench", Version: 1}
	blockdEcho    = call.Proto[*message, *message](blockdService, "Echo")
	blockdFile    = call.Proto[*fileSize, *fileSize](blockdService, "File")
)

func serveBlockd(ctx context.Context, listener net.Listener, file *os.File, pool bool) error {
	var options []call.Option
	if !pool {
		options = append(options, call.Inline())
	}
	services := call.NewServices()
	blockdEcho.Handle(services, func(_ context.Context, m *message) (*message, error) { return m, nil }, options...)
	blockdFile.HandleDownload(services, func(_ context.Context, size *fileSize) (*fileSize, network.Body, error) {
		return size, network.FileRange(file, 0, size.GetValue()), nil
	})
	s, err := server.New(server.Config{})
	if err != nil {
		return err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, s.Close)()
	if err := s.Serve(listener, server.Handlers{Services: services}); !errors.Is(err, server.ErrStopped) {
		return err
	}
	return nil
}

type blockdStub struct {
	client *client.Client
	target *call.Target
}

func dialBlockd(addr string, lanes bool) stub {
	c := client.New(client.Config{Lanes: lanes})
	return blockdStub{c, c.At(addr)}
}

func (s blockdStub) echo(ctx context.Context, _ int, request *message) (*message, error) {
	return blockdEcho.Call(ctx, s.target, request)
}

func (s blockdStub) download(ctx context.Context, size int64, to io.Writer) error {
	_, stream, err := blockdFile.Download(ctx, s.target, &fileSize{Value: size})
	if err != nil {
		return err
	}
	defer stream.Close()
	_, err = stream.WriteTo(to)
	return err
}

func (s blockdStub) close() { s.client.Close() }
