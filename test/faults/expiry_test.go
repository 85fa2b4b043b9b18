//go:build faults && linux

package faults

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/blockd/blockd/internal/testkit/daemon"
	"github.com/blockd/blockd/internal/testkit/sparkfiles"
)

const expireAfter = 6 * time.Second

var (
	expiring  = []string{"--expire-after", expireAfter.String()}
	mapOutput = []byte("a map's output")
)

// application registers an application of one executor, with one map output.
func (r *rig) application(name string) sparkfiles.Executor {
	r.t.Helper()
	files := r.files(name)
	must(r.t, files.WriteMap(0, 0, mapOutput))
	r.register(name, "1", files)
	return files
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func expired(files sparkfiles.Executor) bool {
	return !exists(files.Path(sparkfiles.DataName(0, 0))) && !exists(files.Path(sparkfiles.IndexName(0, 0)))
}

// awaitExpiry also checks that it comes no sooner than expireAfter after the last sign of life.
func awaitExpiry(t *testing.T, files sparkfiles.Executor, lastAlive time.Time) {
	t.Helper()
	eventually(t, patience, "the map output has expired", func() bool { return expired(files) })
	if waited := time.Since(lastAlive); waited < expireAfter {
		t.Errorf("it expired after only %v", waited)
	}
}

func TestExpiryDeletesOnlyMapOutputs(t *testing.T) {
	t.Parallel()
	r, unset := start(t, daemon.Options{Args: expiring}), start(t, daemon.Options{})
	kept := unset.application(app)
	stranger := r.files("unregistered")
	must(t, stranger.WriteMap(0, 0, mapOutput))
	files := r.application(app)
	must(t, files.WriteChecksums(0, 0, "CRC32", mapOutput))
	others := []string{"rdd_1_2", "broadcast_0", "temp_shuffle_1"}
	lastAlive := time.Now()
	for _, name := range others {
		must(t, files.WriteFile(name, mapOutput))
	}

	awaitExpiry(t, files, lastAlive.Add(-10*time.Millisecond)) // file times are coarse
	r.awaitLog(`expired.* files=3`)
	for _, name := range others {
		if !exists(files.Path(name)) {
			t.Errorf("%s was deleted", name)
		}
	}
	if !exists(filepath.Dir(files.Path(sparkfiles.DataName(0, 0)))) {
		t.Error("a directory was deleted")
	}
	if expired(stranger) || expired(kept) {
		t.Error("files expired that were not registered, or with expiry off")
	}
	// The notebook wakes up, and recomputes the stage without registering again.
	must(t, files.WriteMap(0, 0, mapOutput))
	must(t, fetch(within(t, patience), r.client(app), r.executor("1"), mapOutput, firstBlock))
}

func TestSignsOfLifePutOffExpiry(t *testing.T) {
	t.Parallel()
	// Each returns the sign, which is given again and again.
	for name, prepare := range map[string]func(*rig) func(){
		"requests": func(r *rig) func() { return func() { r.registered(app, "1") } },
		"new files of another executor": func(r *rig) func() {
			other := r.serve("2")
			return func() { must(r.t, other.WriteFile("temp_shuffle_1", nil)) }
		},
		"restarts": func(r *rig) func() { return r.restart },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, daemon.Options{Args: expiring})
			files := r.application(app)
			sign := prepare(r)
			for end := time.Now().Add(2 * expireAfter); time.Now().Before(end); time.Sleep(expireAfter / 3) {
				sign()
			}
			if expired(files) {
				t.Fatal("a live application's files expired")
			}
			lastAlive := time.Now().Add(-10 * time.Millisecond) // file times are coarse
			sign()
			awaitExpiry(t, files, lastAlive)
		})
	}
}

func TestSilentConnectionPutsOffExpiry(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Options{Args: expiring})
	files := r.application(app)
	p := r.dial()
	_, err := p.open(streamRequest("1", 1))
	must(t, err)

	lastAlive := time.Now()
	awaitExpiry(t, r.application("dead"), lastAlive)
	time.Sleep(expireAfter / 2)
	if expired(files) {
		t.Fatal("a connected application's files expired")
	}
	lastAlive = time.Now()
	p.vanish()
	awaitExpiry(t, files, lastAlive)
}

func TestHungDirectoryHoldsUpNoOtherExpiry(t *testing.T) {
	t.Parallel()
	disk := mountFaulty(t)
	r := start(t, daemon.Options{Dirs: []string{t.TempDir(), disk.mount}, Args: expiring})
	defer disk.set(healthy)
	r.register("sick", "1", disk.view(newFiles(t, disk.backing, "sick")))
	disk.set(allHangs)
	time.Sleep(expireAfter / 2) // so that the hung one's turn comes first

	lastAlive := time.Now()
	awaitExpiry(t, r.application(app), lastAlive)
}
