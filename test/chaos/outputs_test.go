package chaos

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/shuffle"
)

const (
	writerID = "writer"
	// The first slots are map outputs, and the rest are cached RDD blocks.
	mapSlots, rddSlots = 24, 8
)

// outputs is one executor's files, as they change.
type outputs struct {
	*world
	files sparkfiles.Executor
	slots [mapSlots + rddSlots]slot
}

type slot struct {
	history
	changing sync.Mutex
}

func newOutputs(t *testing.T, w *world) *outputs {
	files, err := sparkfiles.New(w.root, writerID, 3)
	must(t, err)
	o := &outputs{world: w, files: files}
	for i := range o.slots {
		must(t, o.replace(i))
	}
	must(t, w.client(reliable).Register(t.Context(), w.executor(writerID), files.Dirs, files.SubDirs))
	return o
}

func (o *outputs) replacer() actor {
	return func(ctx context.Context, random *rand.Rand) error {
		pause(ctx, random, 20*time.Millisecond)
		o.tally.add("replacement")
		// Some slots of each kind change often, and others stay cached for long.
		return o.replace(random.IntN(1+random.IntN(len(o.slots))) * 13 % len(o.slots))
	}
}

func (o *outputs) replace(i int) (err error) {
	s := &o.slots[i]
	s.changing.Lock()
	defer s.changing.Unlock()
	parts := content(i, s.update(func(s *state) { s.begun++ }).begun, 0, partitions)
	defer s.update(func(s *state) { s.committed, s.removed = s.begun, false })
	if i < mapSlots {
		return o.files.WriteMap(0, int64(i), parts...)
	}
	return o.files.WriteFile(wholeSlot(i).String(), slices.Concat(parts...))
}

// remover deletes files as Spark does: by itself, or through the service.
func (o *outputs) remover() actor {
	c := o.client(reliable)
	return func(ctx context.Context, random *rand.Rand) (err error) {
		pause(ctx, random, 100*time.Millisecond)
		i := random.IntN(len(o.slots))
		if err := o.remove(ctx, c, i, random.IntN(2) == 0); err != nil {
			return err
		}
		o.tally.add("removal")
		pause(ctx, random, 100*time.Millisecond)
		return o.replace(i)
	}
}

func (o *outputs) remove(ctx context.Context, c *shuffle.Client, i int, throughService bool) error {
	s := &o.slots[i]
	s.changing.Lock()
	defer s.changing.Unlock()
	s.update(func(*state) {})
	defer s.update(func(s *state) { s.removed = true })

	if throughService {
		if _, err := c.Remove(ctx, o.executor(writerID), wholeSlot(i)); err != nil {
			return err
		}
	}
	names := []string{wholeSlot(i).String()}
	if i < mapSlots {
		names = []string{sparkfiles.DataName(0, int64(i)), sparkfiles.IndexName(0, int64(i))}
	}
	for _, name := range names {
		if err := os.Remove(o.files.Path(name)); errors.Is(err, fs.ErrNotExist) != throughService {
			return fmt.Errorf("%s was removed through the service: %v; deleting it gave: %w", name, throughService, err)
		}
	}
	return nil
}

// wholeSlot names all of a slot's bytes.
func wholeSlot(i int) shuffle.BlockID {
	if i < mapSlots {
		return shuffle.BatchBlock(0, int64(i), 0, partitions)
	}
	return shuffle.RDDBlock(0, int32(i))
}

// checkAll is for when nothing changes any more, so nothing may fail.
func (o *outputs) checkAll(ctx context.Context) error {
	var ids []shuffle.BlockID
	for i := range o.slots {
		ids = append(ids, wholeSlot(i))
	}
	_, err := o.fetch(ctx, o.client(reliable), reliable, shuffle.Request{Blocks: ids})
	return err
}
