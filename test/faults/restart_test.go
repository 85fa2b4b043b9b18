//go:build faults && linux

package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/blockd/blockd/internal/testkit/daemon"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/shuffle"
)

func TestAcknowledgedRegistrationsSurviveKill(t *testing.T) {
	const concurrent, stored = 2000, 10_000
	r := start(t, daemon.Options{})
	content := []byte("written before the crash")
	r.serve("writer", content)
	dirsOf := func(id string) []string { return []string{filepath.Join(r.options.Dirs[0], "blockmgr-"+id)} }

	var mu sync.Mutex
	var acknowledged []string
	// Each has a connection of its own, as executors do.
	register := func(i int) error {
		id := strconv.Itoa(i)
		if err := os.Mkdir(dirsOf(id)[0], 0o750); err != nil {
			return err
		}
		c := shuffle.NewClient(shuffle.Config{App: app, RetryFor: -1})
		defer c.Close()
		if err := c.Register(within(t, patience), r.executor(id), dirsOf(id), 64); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		if acknowledged = append(acknowledged, id); len(acknowledged) == stored {
			r.Kill() // with others in flight
		}
		return nil
	}
	err := each(stored+concurrent, concurrent, register)
	if len(acknowledged) < stored {
		t.Fatalf("after %d registrations: %v", len(acknowledged), err)
	}

	r.restart()
	c := r.client(app)
	found, err := c.LocalDirs(within(t, patience), r.Addr, acknowledged...)
	must(t, err)
	for _, id := range acknowledged {
		if !slices.Equal(found[id], dirsOf(id)) {
			t.Fatalf("executor %s has %q", id, found[id])
		}
	}
	must(t, fetch(within(t, patience), c, r.executor("writer"), content, firstBlock))
}

func TestFailedWriteFailsTheRegistration(t *testing.T) {
	t.Parallel()
	const size = mib
	state := mountMemory(t, size)
	r := start(t, daemon.Options{DataDir: state})
	content := []byte("still served")
	files := r.serve("writer", content)
	filler := filepath.Join(state, "filler")
	if err := os.WriteFile(filler, make([]byte, size), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}

	// The first few may fit in pages that the database has already.
	c, ctx := r.client(app), within(t, patience)
	var err error
	tried := 0
	for ; err == nil && tried < 1000; tried++ {
		err = c.Register(ctx, r.executor(strconv.Itoa(tried)), files.Dirs, files.SubDirs)
	}
	if _, refused := errors.AsType[*network.RemoteError](err); !refused {
		t.Fatalf("got %v, want a refusal", err)
	}
	mentions(t, fmt.Sprint(err), "no space left")
	failed := strconv.Itoa(tried - 1)
	if r.registered(app, failed) {
		t.Error("the registration that failed is in force")
	}
	must(t, fetch(ctx, c, r.executor("writer"), content, firstBlock))

	must(t, os.Remove(filler))
	r.register(app, "later", files)
	r.restart()
	for i := range tried - 1 {
		if !r.registered(app, strconv.Itoa(i)) {
			t.Errorf("executor %d was lost", i)
		}
	}
	if !r.registered(app, "later") || r.registered(app, failed) {
		t.Error("the restart changed which executors are registered")
	}
}
