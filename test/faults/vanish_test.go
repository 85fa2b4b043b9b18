//go:build faults && linux

package faults

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/blockd/blockd/internal/testkit/daemon"
	"github.com/blockd/blockd/internal/testkit/sparkfiles"
)

func TestOnlyVanishedDirectoriesAreForgotten(t *testing.T) {
	t.Parallel()
	// One disk is a --dir itself, and one is mounted beneath a --dir.
	plain, removable, disk := t.TempDir(), t.TempDir(), mountMemory(t, mib)
	nested := filepath.Join(plain, "disk")
	must(t, os.Mkdir(nested, 0o750))
	mountPoints := []string{removable, nested}
	mountAll := func() {
		for _, point := range mountPoints {
			must(t, unix.Mount(disk, point, "", unix.MS_BIND, ""))
			t.Cleanup(func() { _ = unix.Unmount(point, unix.MNT_DETACH) })
		}
	}
	mountAll()
	failing := mountFaulty(t)
	r := start(t, daemon.Options{Dirs: []string{plain, removable, failing.mount}})

	content := []byte("back again")
	onFailing := newFiles(t, failing.backing, "failing")
	must(t, onFailing.WriteMap(0, 0, content))
	away := map[string]sparkfiles.Executor{
		"unmounted": newFiles(t, removable, "unmounted"), "nested": newFiles(t, nested, "nested"),
	}
	for _, files := range away {
		must(t, files.WriteMap(0, 0, content))
	}
	away["failing"] = failing.view(onFailing)
	for id, files := range away {
		r.register(app, id, files)
	}
	halved, err := sparkfiles.New(plain, "halved", 2)
	must(t, err)
	r.register(app, "halved", halved)

	must(t, os.Remove(halved.Dirs[0]))
	failing.set(allFails)
	for _, point := range mountPoints {
		must(t, unix.Unmount(point, unix.MNT_DETACH))
	}
	// Each of these takes as long to be forgotten as the others would have.
	for _, id := range []string{"before a restart", "after a restart"} {
		must(t, os.RemoveAll(r.serve(id).Dirs[0]))
		eventually(t, patience, "a vanished executor is forgotten", func() bool { return !r.registered(app, id) })
		r.restart()
		if r.registered(app, id) {
			t.Error("a forgotten executor came back")
		}
	}

	mountAll()
	failing.set(healthy)
	for id := range away {
		must(t, fetch(within(t, patience), r.client(app), r.executor(id), content, firstBlock))
	}
	if !r.registered(app, "halved") {
		t.Error("an executor was forgotten that has a directory left")
	}
}
