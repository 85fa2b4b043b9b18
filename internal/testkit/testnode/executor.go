package testnode

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/shuffle"
)

// App is the application of every [Executor].
const App = "app"

// Executor is a registered executor: its files, and a client that fetches them.
type Executor struct {
	shuffle.Executor
	Files  sparkfiles.Executor
	Client *shuffle.Client

	tb testing.TB
}

// NewExecutor makes two directories beneath root, and registers them at addr.
func NewExecutor(tb testing.TB, addr, root, id string) *Executor {
	tb.Helper()
	return NewExecutorWith(tb, shuffle.Config{}, addr, root, id)
}

// NewExecutorWith is [NewExecutor] with its client's settings.
func NewExecutorWith(tb testing.TB, config shuffle.Config, addr, root, id string) *Executor {
	tb.Helper()
	files, err := sparkfiles.New(root, id, 2)
	wiretest.Must(tb, err)
	e := &Executor{Executor: shuffle.Executor{Addr: addr, ID: id}, Files: files, tb: tb}
	e.Client = NewClient(tb, config)
	wiretest.Must(tb, e.Register())
	return e
}

// Executor is [NewExecutor] for this node.
func (n *Node) Executor(tb testing.TB, id string) *Executor {
	tb.Helper()
	return NewExecutor(tb, n.Addr, n.Root, id)
}

// NewClient returns a client of [App], which is closed when the test ends.
func NewClient(tb testing.TB, config shuffle.Config) *shuffle.Client {
	config.App = App
	client := shuffle.NewClient(config)
	tb.Cleanup(client.Close)
	return client
}

// Register registers the present Files.
func (e *Executor) Register() error {
	return e.Client.Register(e.tb.Context(), e.Executor, e.Files.Dirs, e.Files.SubDirs)
}

// WriteMap commits a map output of shuffle 0.
func (e *Executor) WriteMap(mapID int64, partitions ...string) {
	e.tb.Helper()
	contents := make([][]byte, len(partitions))
	for i, partition := range partitions {
		contents[i] = []byte(partition)
	}
	wiretest.Must(e.tb, e.Files.WriteMap(0, mapID, contents...))
}

// Read fetches one block.
func (e *Executor) Read(id shuffle.BlockID) (content []byte, err error) {
	for block, err := range e.Client.Fetch(e.tb.Context(), shuffle.Request{Executor: e.Executor, Blocks: []shuffle.BlockID{id}}) {
		if err == nil {
			content, err = io.ReadAll(block)
		}
		if err != nil {
			return nil, err
		}
	}
	return content, nil
}

// Want checks that a block arrives with this content.
func (e *Executor) Want(id shuffle.BlockID, content string) {
	e.tb.Helper()
	if got, err := e.Read(id); err != nil || !bytes.Equal(got, []byte(content)) {
		e.tb.Errorf("%v is %.40q, %v; want %.40q", id, got, err, content)
	}
}

// WantFailure checks that a block fails with an error that names it and the cause.
func (e *Executor) WantFailure(id shuffle.BlockID, cause string) {
	e.tb.Helper()
	got, err := e.Read(id)
	if err == nil || !strings.HasPrefix(err.Error(), id.String()+": ") || !strings.Contains(err.Error(), cause) {
		e.tb.Errorf("%v is %.40q, %v; want a failure with %q", id, got, err, cause)
	}
}
