// Package testnode runs a shuffle service inside a test, on a real socket and real files.
package testnode

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/server"
	"github.com/blockd/blockd/shuffle/node"
)

// Node is a service that runs until its test ends.
type Node struct {
	*node.Node
	Addr string
	// Root is the first of the node's directories.
	Root string

	logFile string
}

// Start fills in the directories that config lacks, and serves on loopback.
func Start(tb testing.TB, config node.Config) *Node {
	tb.Helper()
	if config.Dirs == nil {
		config.Dirs = []string{tb.TempDir()}
	}
	if config.DataDir == "" {
		config.DataDir = tb.TempDir()
	}
	log, err := os.Create(filepath.Join(tb.TempDir(), "log"))
	wiretest.Must(tb, err)
	tb.Cleanup(func() { _ = log.Close() })
	config.Logger = slog.New(slog.NewTextHandler(log, nil))

	listener := wiretest.Listen(tb)
	n, err := node.Open(config)
	wiretest.Must(tb, err)
	served := make(chan error)
	go func() { served <- n.Serve(listener) }()
	tb.Cleanup(func() {
		if closeErr, err := n.Close(), <-served; closeErr != nil || !errors.Is(err, server.ErrStopped) {
			tb.Errorf("the node closed with %v, and Serve returned %v", closeErr, err)
		}
	})
	return &Node{Node: n, Addr: listener.Addr().String(), Root: config.Dirs[0], logFile: log.Name()}
}

// Log returns all that the node has logged.
func (n *Node) Log() string {
	text, err := os.ReadFile(n.logFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
