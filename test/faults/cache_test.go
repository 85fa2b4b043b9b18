//go:build faults && linux

package faults

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/blockd/blockd/internal/testkit/daemon"
	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/shuffle"
)

// copyMap makes maps 1 to count-1 hard links to map 0.
func copyMap(t *testing.T, files sparkfiles.Executor, count int) {
	t.Helper()
	for mapID := int64(1); mapID < int64(count); mapID++ {
		for _, name := range []func(int32, int64) string{sparkfiles.IndexName, sparkfiles.DataName} {
			path := files.Path(name(0, mapID))
			must(t, os.MkdirAll(filepath.Dir(path), 0o750))
			must(t, os.Link(files.Path(name(0, 0)), path))
		}
	}
}

func TestIndexesStayWithinTheBudget(t *testing.T) {
	// Each executor has cache entries of its own, although they share a directory.
	for name, load := range map[string]struct{ executors, maps, partitions int }{
		"a million tiny":       {executors: 1000, maps: 1000, partitions: 1},
		"a thousand of 1.3 MB": {executors: 1, maps: 1000, partitions: 1_300_000 / 8},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, daemon.Options{})
			files := r.files("shared")
			partitions := make([][]byte, load.partitions)
			partitions[0] = []byte("first")
			must(t, files.WriteMap(0, 0, partitions...))
			copyMap(t, files, load.maps)

			c, ids := r.client(app), firstBlocks(0, load.maps)
			must(t, each(load.executors, 4, func(i int) error {
				ctx, executor := within(t, patience), r.executor(strconv.Itoa(i))
				if err := c.Register(ctx, executor, files.Dirs, files.SubDirs); err != nil {
					return err
				}
				return fetch(ctx, c, executor, partitions[0], ids...)
			}))
			r.checkPeak(budget)
		})
	}
}

func TestFewDescriptorsServeManyFiles(t *testing.T) {
	const connections, maps = 100, 30_000 // of two files each
	r := start(t, daemon.Options{Descriptors: 256})
	content := sparkfiles.Content(1, 20<<10) // large enough for sendfile
	copyMap(t, r.serve("wide", content), maps)

	clients := make([]*shuffle.Client, connections)
	for i := range clients {
		clients[i] = r.client(app)
	}
	// In the second round each takes another's maps, whose files were closed meanwhile.
	for round := range 2 {
		must(t, each(connections, connections, func(i int) error {
			const share = maps / connections
			return fetch(within(t, patience), clients[i], r.executor("wide"), content, firstBlocks((i+round)%connections*share, share)...)
		}))
	}
	if open := r.descriptors("socket:"); open <= connections {
		t.Errorf("only %d sockets are open", open)
	}
}

func TestDeletedFileIsUnpinned(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Options{})
	replyInFlight(r) // a peer that stalls must not pin its file either
	content := []byte("soon deleted")
	fetched := r.serve("small", content)
	must(t, fetch(within(t, patience), r.client(app), r.executor("small"), content, firstBlock))
	if r.descriptors(fetched.Dirs[0]) == 0 {
		t.Fatal("no descriptor is cached, so there is nothing to test")
	}
	must(t, os.RemoveAll(fetched.Dirs[0]))
	must(t, os.RemoveAll(r.files("large").Dirs[0]))
	eventually(t, 10*time.Second, "no deleted file is open", func() bool { return r.descriptors("(deleted)") == 0 })
}
