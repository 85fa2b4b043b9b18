package main

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/blockd/blockd/shuffle/node"
)

// startNode runs blockd inside this program, in a temporary directory.
func startNode() (addr string, stop func() error, _ error) {
	dir, err := os.MkdirTemp("", "wordcount")
	if err != nil {
		return "", nil, err
	}
	n, err := node.Open(node.Config{Dirs: []string{dir}, DataDir: filepath.Join(dir, "data")})
	if err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(dir))
	}
	var serving sync.WaitGroup
	stop = func() error {
		defer serving.Wait()
		return errors.Join(n.Close(), os.RemoveAll(dir))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, errors.Join(err, stop())
	}
	serving.Go(func() { _ = n.Serve(listener) }) // a failure shows as the client's
	return listener.Addr().String(), stop, nil
}
