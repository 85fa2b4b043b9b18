//go:build faults && linux

package faults

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/blockd/blockd/internal/testkit/daemon"
	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/shuffle"
)

const (
	app = "app"
	mib = 1 << 20
	// budget is the default of --memory.
	budget = 256 * mib
	// patience ends a wait that should be far shorter. It is half of Spark's.
	patience = time.Minute
)

// rig is a daemon under test.
type rig struct {
	*daemon.Process
	t       *testing.T
	options daemon.Options
}

// start gives the daemon fresh directories where the options name none.
func start(t *testing.T, options daemon.Options) *rig {
	t.Helper()
	options.Binary = binary
	if options.Dirs == nil {
		options.Dirs = []string{t.TempDir()}
	}
	if options.DataDir == "" {
		options.DataDir = t.TempDir()
	}
	process, err := daemon.Start(t.Context(), options)
	must(t, err)
	r := &rig{process, t, options}
	t.Cleanup(func() {
		r.Kill()
		if log := r.Log(); t.Failed() {
			t.Logf("the daemon's log ends:\n%s", log[max(0, len(log)-2000):])
		}
	})
	return r
}

// restart kills the daemon if it still runs.
func (r *rig) restart() {
	r.t.Helper()
	process, err := r.Restart(r.t.Context())
	must(r.t, err)
	r.Process = process
}

// client never retries, so that it hides no broken connection.
func (r *rig) client(app string) *shuffle.Client {
	c := shuffle.NewClient(shuffle.Config{App: app, RetryFor: -1})
	r.t.Cleanup(c.Close)
	return c
}

func (r *rig) executor(id string) shuffle.Executor { return shuffle.Executor{Addr: r.Addr, ID: id} }

// files makes an executor's directory beneath the first --dir.
func (r *rig) files(name string) sparkfiles.Executor { return newFiles(r.t, r.options.Dirs[0], name) }

func newFiles(t *testing.T, root, name string) sparkfiles.Executor {
	t.Helper()
	files, err := sparkfiles.New(root, name, 1)
	must(t, err)
	return files
}

// register leaves no connection behind.
func (r *rig) register(app, id string, files sparkfiles.Executor) {
	r.t.Helper()
	c := r.client(app)
	defer c.Close()
	must(r.t, c.Register(within(r.t, patience), r.executor(id), files.Dirs, files.SubDirs))
}

// serve registers an executor whose map 0 has the given partitions.
func (r *rig) serve(id string, partitions ...[]byte) sparkfiles.Executor {
	r.t.Helper()
	files := r.files(id)
	must(r.t, files.WriteMap(0, 0, partitions...))
	r.register(app, id, files)
	return files
}

// registered fails the test on any answer but yes or no.
func (r *rig) registered(app, id string) bool {
	r.t.Helper()
	c := r.client(app)
	defer c.Close()
	_, err := c.LocalDirs(within(r.t, patience), r.Addr, id)
	if err != nil && !strings.Contains(err.Error(), "is not registered") {
		r.t.Fatal(err)
	}
	return err == nil
}

func (r *rig) awaitLog(pattern string) {
	r.t.Helper()
	_, err := r.Await(within(r.t, patience), regexp.MustCompile("("+pattern+")"))
	must(r.t, err)
}

// fetch checks that each of the blocks arrives, and holds want.
func fetch(ctx context.Context, c *shuffle.Client, from shuffle.Executor, want []byte, ids ...shuffle.BlockID) error {
	var got bytes.Buffer
	arrived := 0
	for block, err := range c.Fetch(ctx, shuffle.Request{Executor: from, Blocks: ids}) {
		if err != nil {
			return err
		}
		got.Reset()
		if _, err := io.Copy(&got, block); err != nil {
			return err
		}
		if !bytes.Equal(got.Bytes(), want) {
			return fmt.Errorf("%v has the wrong bytes", block.ID)
		}
		arrived++
	}
	if arrived != len(ids) {
		return fmt.Errorf("%d of %d blocks arrived", arrived, len(ids))
	}
	return nil
}

// firstBlocks names the first partition of each of count maps, starting at first.
func firstBlocks(first, count int) []shuffle.BlockID {
	ids := make([]shuffle.BlockID, count)
	for i := range ids {
		ids[i] = shuffle.ShuffleBlock(0, int64(first+i), 0)
	}
	return ids
}

var firstBlock = shuffle.ShuffleBlock(0, 0, 0)

// each does count jobs, at most width at once, and returns the first error.
func each(count, width int, job func(i int) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(width)
	for i := 0; i < count && failed.Err() == nil; i++ {
		group.Go(func() error { return job(i) })
	}
	return group.Wait()
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); ; time.Sleep(100 * time.Millisecond) {
		late := time.Now().After(deadline)
		if holds() {
			return
		}
		if late {
			t.Fatalf("still not so after %v: %s", limit, what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
