//go:build faults && linux

package faults

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/blockd/blockd/internal/testkit/daemon"
)

func TestEndGivesUpOnAHungDiskAndClearsTheOthers(t *testing.T) {
	t.Parallel()
	disk := mountFaulty(t)
	r := start(t, daemon.Options{Dirs: []string{t.TempDir(), disk.mount}})
	defer disk.set(healthy)
	for _, id := range []string{"sick1", "sick2", "sick3"} {
		r.register(app, id, disk.view(newFiles(t, disk.backing, id)))
	}
	r.serve("well", []byte("content"))
	operator := r.client(app).Operator(r.Addr)

	disk.set(allHangs)
	if _, err := operator.End(within(t, patience), app); err == nil || !strings.Contains(err.Error(), "does not answer") {
		t.Errorf("got %v", err)
	}
	removal, err := operator.SetDraining(within(t, patience), true)
	if err != nil || !strings.Contains(strings.Join(removal.GetObstacles(), ""), "3 registered executors") {
		t.Errorf("got %v, %v", removal, err)
	}

	disk.set(healthy)
	eventually(t, patience, "it is ended", func() bool {
		_, err := operator.End(within(t, patience), app)
		return err == nil
	})
	for _, root := range []string{r.options.Dirs[0], disk.backing} {
		if left, err := os.ReadDir(root); err != nil || len(left) > 0 {
			t.Errorf("%s has %v, %v", root, left, err)
		}
	}
}

func TestEndEntersNoOtherFileSystem(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Options{Dirs: []string{t.TempDir()}})
	mount := filepath.Join(r.serve("0", []byte("content")).Dirs[0], "mount")
	must(t, os.Mkdir(mount, 0o700))
	other := mountMemory(t, 1<<20)
	must(t, os.WriteFile(other+"/precious", nil, 0o600))
	must(t, unix.Mount(other, mount, "", unix.MS_BIND, ""))
	defer func() { _ = unix.Unmount(mount, unix.MNT_DETACH) }()

	_, err := r.client(app).Operator(r.Addr).End(within(t, patience), app)
	if err == nil || !strings.Contains(err.Error(), "another file system") {
		t.Errorf("got %v", err)
	}
	_, err = os.Stat(other + "/precious")
	must(t, err)
}
