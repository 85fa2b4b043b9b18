package chaos

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/shuffle"
)

const (
	// Only the first half are uploaded unreliably, so the rest are never in doubt.
	namedCount = 8
	// severalSegments is too much for one call.
	severalSegments = 5 << 20
)

type namedBlocks struct {
	*world
	blocks [namedCount]namedBlock
}

type namedBlock struct {
	changing sync.Mutex

	mu     sync.Mutex
	fates  []fate // by version
	latest int    // the last change that was acknowledged
}

// fate is what is known of a change to a named block.
type fate int

const (
	deleted  fate = iota // or being deleted
	uploaded             // or being uploaded
	aborted
	inDoubt // its client gave up, and the daemon may commit it at any time
)

func newNamedBlocks(w *world) *namedBlocks {
	n := &namedBlocks{world: w}
	for i := range n.blocks {
		n.blocks[i].fates = []fate{deleted}
	}
	return n
}

// namedContent is one version of a block. The version travels as its metadata.
func namedContent(i, version int) []byte {
	identity := uint64(i)<<48 | uint64(version)
	random := rand.New(rand.NewPCG(identity, 0))
	content := sparkfiles.Content(identity, random.IntN(1<<[]int{0, 8, 12, 16, 20, 21}[random.IntN(6)]))
	if random.IntN(8) == 0 {
		content = append(content, make([]byte, severalSegments)...) // which also gives zstd something to shrink
	}
	return content
}

// change records its intent before it acts, and the outcome afterwards.
func (b *namedBlock) change(intent fate, act func(version int) error) error {
	b.changing.Lock()
	defer b.changing.Unlock()
	b.mu.Lock()
	version := len(b.fates)
	b.fates = append(b.fates, intent)
	b.mu.Unlock()

	err := act(version)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case intent == aborted:
	case err == nil:
		b.latest = version
	default:
		b.fates[version] = inDoubt
	}
	return err
}

func (b *namedBlock) acknowledged() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.latest
}

// possible returns the versions that a read may see, if it began after version
// since was acknowledged. Version 0 stands for no block.
func (b *namedBlock) possible(since int) map[int]bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	versions := map[int]bool{}
	for version, f := range b.fates {
		if f == inDoubt || (f == uploaded && version >= since) {
			versions[version] = true
		} else if f == deleted && version >= since {
			versions[0] = true
		}
	}
	return versions
}

func (n *namedBlocks) uploader(quality link) actor {
	c := n.client(quality)
	return func(ctx context.Context, random *rand.Rand) error {
		pause(ctx, random, 20*time.Millisecond)
		i, intent := random.IntN(namedCount), []fate{uploaded, uploaded, uploaded, aborted}[random.IntN(4)]
		if quality == unreliable {
			i /= 2
		}
		err := n.blocks[i].change(intent, func(version int) error { return n.upload(ctx, c, random, i, version, intent) })
		if quality == unreliable && lostConnection(err) {
			n.tally.add("abandoned upload")
			return nil
		}
		return err
	}
}

func (n *namedBlocks) upload(ctx context.Context, c *shuffle.Client, random *rand.Rand, i, version int, intent fate) error {
	content := namedContent(i, version)
	w, err := c.Create(ctx, n.addr, strconv.Itoa(i), shuffle.PutOptions{
		Size: int64(len(content) * random.IntN(2)), Compress: random.IntN(2) == 0,
		Metadata: binary.BigEndian.AppendUint64(nil, uint64(version)),
	})
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(content); err != nil {
		return err
	}
	if intent == aborted {
		n.tally.add("aborted upload")
		return nil
	}
	if err := w.Close(); err != nil {
		return err
	}
	if n.tally.add("upload"); len(content) >= severalSegments {
		n.tally.add("upload in segments")
	}
	return nil
}

func (n *namedBlocks) deleter() actor {
	c := n.client(reliable)
	return func(ctx context.Context, random *rand.Rand) error {
		pause(ctx, random, 200*time.Millisecond)
		i := random.IntN(namedCount)
		b := &n.blocks[i]
		return b.change(deleted, func(int) error {
			err := c.Delete(ctx, n.addr, strconv.Itoa(i))
			if err == nil {
				n.tally.add("deletion")
			} else if errors.Is(err, call.NotFound) && b.fates[b.latest] == deleted { // only changes write these
				return nil
			}
			return err
		})
	}
}

func (n *namedBlocks) downloader(quality link) actor {
	c := n.client(quality)
	return func(ctx context.Context, random *rand.Rand) error {
		pause(ctx, random, 10*time.Millisecond)
		options := shuffle.GetOptions{Compress: random.IntN(2) == 0}
		if random.IntN(4) == 0 {
			options.Length = random.Int64N(1 << 20)
		}
		err := n.download(ctx, c, random.IntN(namedCount), options)
		if quality == unreliable && lostConnection(err) {
			n.tally.add("abandoned download")
			return nil
		}
		return err
	}
}

// download requires a whole version that was current at some time while it ran.
func (n *namedBlocks) download(ctx context.Context, c *shuffle.Client, i int, options shuffle.GetOptions) error {
	since, version := n.blocks[i].acknowledged(), 0
	var got []byte
	r, err := c.Get(ctx, n.addr, strconv.Itoa(i), options)
	if err == nil {
		defer r.Close()
		version = int(binary.BigEndian.Uint64(r.Info().Metadata))
		got, err = io.ReadAll(r)
	}
	possible := n.blocks[i].possible(since)
	switch {
	case errors.Is(err, shuffle.ErrChanged) && len(possible) > 1:
		return nil
	case err != nil && (version != 0 || !errors.Is(err, call.NotFound)):
		return err
	case !possible[version]:
		return fmt.Errorf("block %d has version %d, and not one of %v", i, version, possible)
	case version == 0:
		return nil
	}
	want := namedContent(i, version)
	if options.Length > 0 {
		want = want[:min(int(options.Length), len(want))]
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("block %d is torn: its %d bytes are not those of version %d", i, len(got), version)
	}
	n.tally.add("download")
	return nil
}

func (n *namedBlocks) checkAll(ctx context.Context) (failures error) {
	c := n.client(reliable)
	for i := range n.blocks {
		failures = errors.Join(failures, n.download(ctx, c, i, shuffle.GetOptions{}))
	}
	return failures
}
