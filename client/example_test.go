package client_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/server"
)

// serveWords starts a server that offers the words of each call as chunks.
func serveWords() (addr string, stop func()) {
	handlers := server.Handlers{RPC: func(ctx context.Context, request *server.Request) ([]byte, error) {
		words := bytes.Fields(request.Body)
		id, err := request.Peer.OpenStream(ctx, server.Stream{
			Chunks:    len(words),
			Footprint: int64(len(request.Body)),
			Chunk: func(_ context.Context, r server.ChunkRequest) (network.Body, error) {
				return network.Bytes(words[r.Index]), nil
			},
		})
		return binary.BigEndian.AppendUint64(nil, uint64(id)), err
	}}
	s, err := server.New(server.Config{})
	if err != nil {
		panic(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go func() { _ = s.Serve(listener, handlers) }()
	return listener.Addr().String(), s.Close
}

// A call opens a stream, and its chunks are fetched on the same connection.
func ExampleConn_Chunks() {
	addr, stop := serveWords()
	defer stop()
	c, ctx := client.New(client.Config{}), context.Background()
	defer c.Close()

	conn, err := c.Acquire(ctx, addr)
	if err != nil {
		panic(err)
	}
	defer conn.Release()
	id, err := conn.Call(ctx, []byte("map shuffle reduce"))
	if err != nil {
		panic(err)
	}
	for chunk, err := range conn.Chunks(ctx, client.Fetch{Stream: int64(binary.BigEndian.Uint64(id)), Count: 3}) {
		if err != nil {
			panic(err)
		}
		word, err := io.ReadAll(chunk)
		fmt.Println(chunk.Index, string(word), err)
	}
	// Output:
	// 0 map <nil>
	// 1 shuffle <nil>
	// 2 reduce <nil>
}

func ExampleRetry() {
	attempts := 0
	job := func() error {
		if attempts++; attempts < 3 {
			return &network.ClosedError{Cause: network.ErrPeerClosed}
		}
		return nil
	}

	var retry client.Retry
	for err := job(); err != nil; err = job() {
		if err := retry.Again(context.Background(), err); err != nil {
			panic(err)
		}
	}
	fmt.Println(attempts, "attempts")
	// Output: 3 attempts
}
