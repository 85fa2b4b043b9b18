package server_test

import (
	"context"
	"fmt"
	"io"
	"net"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/server"
)

// Calls and bulk transfer share one port.
func Example() {
	handlers := server.Handlers{
		RPC: func(_ context.Context, request *server.Request) ([]byte, error) {
			return fmt.Appendf(nil, "hello, %s", request.Body), nil
		},
		Stream: func(_ context.Context, _ *server.Peer, name string) (network.Body, error) {
			// For a file, network.FileRange would go by sendfile.
			return network.Bytes([]byte("the bytes of " + name)), nil
		},
	}
	s, err := server.New(server.Config{})
	if err != nil {
		panic(err)
	}
	defer s.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go func() { _ = s.Serve(listener, handlers) }()

	c := client.New(client.Config{})
	defer c.Close()
	ctx, addr := context.Background(), listener.Addr().String()
	reply, err := c.Call(ctx, addr, []byte("world"))
	fmt.Println(string(reply), err)

	download, err := c.Stream(ctx, addr, "report.txt")
	if err != nil {
		panic(err)
	}
	defer download.Close()
	text, err := io.ReadAll(download)
	fmt.Println(string(text), err)
	// Output:
	// hello, world <nil>
	// the bytes of report.txt <nil>
}
