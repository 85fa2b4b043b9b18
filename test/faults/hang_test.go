//go:build faults && linux

package faults

import (
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/blockd/blockd/internal/testkit/daemon"
	"github.com/blockd/blockd/internal/testkit/sparkfiles"
)

// view is an executor's files as the daemon sees them.
func (d *faultyDisk) view(files sparkfiles.Executor) sparkfiles.Executor {
	files.Dirs = []string{filepath.Join(d.mount, filepath.Base(files.Dirs[0]))}
	return files
}

func TestHungDirectoryHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for name, hang := range map[string]fault{"reads": readsHang, "everything": allHangs} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testHang(t, hang)
		})
	}
}

func testHang(t *testing.T, hang fault) {
	const victims = 300
	disk := mountFaulty(t)
	r := start(t, daemon.Options{Dirs: []string{t.TempDir(), disk.mount}})
	var stuck errgroup.Group
	defer func() { _ = stuck.Wait() }()
	defer disk.set(healthy)

	content := sparkfiles.Content(1, 64<<10)
	files := newFiles(t, disk.backing, "sick")
	for mapID := range int64(victims) {
		must(t, files.WriteMap(0, mapID, content))
	}
	r.register(app, "sick", disk.view(files))
	// Half of the maps are cached when the fault comes.
	must(t, fetch(within(t, patience), r.client(app), r.executor("sick"), content, firstBlocks(0, victims/2)...))

	disk.set(hang)
	var finished atomic.Int32
	for i := range victims {
		c := r.client(app)
		stuck.Go(func() error {
			defer finished.Add(1)
			return fetch(within(t, 2*patience), c, r.executor("sick"), content, firstBlocks(i, 1)...)
		})
	}
	r.awaitLog(`directory is unhealthy.*` + disk.mount)

	for i := range 50 {
		id := strconv.Itoa(i)
		r.register(app, "sick"+id, disk.view(newFiles(t, disk.backing, id)))
		r.serve(id, content)
		must(t, fetch(within(t, patience), r.client(app), r.executor(id), content, firstBlock))
	}
	// A disk has 16 threads that may wait, 16 that should not, and 4 for look-ups.
	threads, bound := r.status("Threads"), 36+24+2*runtime.NumCPU()
	waiting := victims - int(finished.Load())
	t.Logf("%d threads, with %d fetches waiting for the disk", threads, waiting)
	if threads > bound || waiting < victims/2 {
		t.Errorf("want at most %d threads, with at least %d waiting", bound, victims/2)
	}

	disk.set(healthy)
	must(t, stuck.Wait())
	r.awaitLog(`directory has recovered.*` + disk.mount)
	must(t, newFiles(t, disk.backing, "0").WriteMap(0, 0, content))
	must(t, fetch(within(t, patience), r.client(app), r.executor("sick0"), content, firstBlock))
}
