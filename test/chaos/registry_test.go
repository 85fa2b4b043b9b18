package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/shuffle"
)

// registry is the registrations that were acknowledged.
type registry struct {
	*world

	mu           sync.Mutex
	acknowledged []registration
}

type registration struct {
	id   string
	dirs []string
}

func newRegistry(w *world) *registry { return &registry{world: w} }

func (r *registry) registrar() actor {
	c, tried := r.client(unreliable), 0
	return func(ctx context.Context, random *rand.Rand) error {
		pause(ctx, random, 20*time.Millisecond)
		tried++
		id := strconv.Itoa(tried)
		files, err := sparkfiles.New(r.root, strconv.Itoa(random.IntN(100)), 1+random.IntN(3))
		if err != nil {
			return err
		}
		switch err := c.Register(ctx, r.executor(id), files.Dirs, files.SubDirs); {
		case lostConnection(err):
			return nil
		case err != nil:
			return err
		}
		r.tally.add("registration")
		r.mu.Lock()
		defer r.mu.Unlock()
		r.acknowledged = append(r.acknowledged, registration{id, files.Dirs})
		return nil
	}
}

// auditor checks the latest registrations, which a restart is likeliest to lose.
func (r *registry) auditor() actor {
	c := r.client(reliable)
	return func(ctx context.Context, random *rand.Rand) error {
		pause(ctx, random, 100*time.Millisecond)
		return r.checkLatest(ctx, c, 100)
	}
}

func (r *registry) checkAll(ctx context.Context) error {
	return r.checkLatest(ctx, r.client(reliable), r.tally.count("registration"))
}

func (r *registry) checkLatest(ctx context.Context, c *shuffle.Client, count int) error {
	r.mu.Lock()
	latest := r.acknowledged[max(0, len(r.acknowledged)-count):]
	r.mu.Unlock()
	for batch := range slices.Chunk(latest, 1000) {
		var ids []string
		for _, e := range batch {
			ids = append(ids, e.id)
		}
		found, err := c.LocalDirs(ctx, r.addr, ids...)
		if err != nil {
			return err
		}
		for _, e := range batch {
			if !slices.Equal(found[e.id], e.dirs) {
				return fmt.Errorf("executor %s has %q, not %q", e.id, found[e.id], e.dirs)
			}
		}
		r.tally.add("audit")
	}
	return nil
}
