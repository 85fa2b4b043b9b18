package node_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"

	"github.com/blockd/blockd/shuffle"
	"github.com/blockd/blockd/shuffle/node"
)

// A program can embed the service that `blockd serve` runs.
func Example() {
	disk, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(disk)

	n, err := node.Open(node.Config{Dirs: []string{disk}, DataDir: filepath.Join(disk, "state")})
	if err != nil {
		log.Panic(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	served := make(chan error)
	go func() { served <- n.Serve(listener) }()

	ctx := context.Background()
	client := shuffle.NewClient(shuffle.Config{App: "app-1"})
	executor := shuffle.Executor{Addr: listener.Addr().String(), ID: "0"}
	if err := client.Register(ctx, executor, []string{filepath.Join(disk, "blockmgr-0")}, 64); err != nil {
		log.Panic(err)
	}
	client.Close()
	fmt.Println("executors:", n.Status().Executors)

	if err := n.Shutdown(ctx); err != nil {
		log.Panic(err)
	}
	fmt.Println(<-served)
	// Output:
	// executors: 1
	// the server has stopped
}
