package shuffle

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	// FetchAll cuts requests into batches of about a share of its bound, so that
	// at least that many executors are busy at once.
	shares     = 8
	maxBatches = 32
)

// FetchAll is [Client.Fetch] from many executors at once. Blocks come in no
// particular order.
//
// maxBytes bounds what has been asked for and not yet read; zero means 48 MiB. A
// request with no Sizes counts as an eighth of that, and its server is held back by
// the connection alone. A block that does not fit is read as it arrives.
func (c *Client) FetchAll(ctx context.Context, requests []Request, maxBytes int64) iter.Seq2[*Block, error] {
	maxBytes = cmp.Or(max(maxBytes, 0), 48<<20)
	return func(yield func(*Block, error) bool) {
		batches, err := makeBatches(requests, maxBytes)
		if err != nil {
			yield(nil, err)
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		arrivals := make(chan arrival, 256)
		go func() {
			defer close(arrivals)
			err = c.fetchBatches(ctx, batches, maxBytes, arrivals)
		}()
		defer func() {
			cancel()
			for a := range arrivals {
				a.done()
			}
		}()
		for a := range arrivals {
			if !a.handTo(yield) {
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// batch is part of a request, and the bytes that it may have in flight.
type batch struct {
	Request
	room int64
	rank int // among its request's
}

// makeBatches takes from the requests in turn, to spread the load.
func makeBatches(requests []Request, maxBytes int64) (batches []batch, _ error) {
	share := max(maxBytes/shares, 1)
	for _, r := range requests {
		if err := r.check(); err != nil {
			return nil, err
		}
		for rank := 0; len(r.Blocks) > 0; rank++ {
			b, count := batch{r, share, rank}, len(r.Blocks)
			if r.Sizes != nil {
				for count, b.room = 0, 0; count < len(r.Sizes) && (count == 0 || r.Sizes[count] <= share-b.room); count++ {
					b.room += min(max(r.Sizes[count], 0), maxBytes)
				}
				b.Sizes, r.Sizes = r.Sizes[:count], r.Sizes[count:]
			}
			b.Blocks, r.Blocks = r.Blocks[:count], r.Blocks[count:]
			batches = append(batches, b)
		}
	}
	slices.SortStableFunc(batches, func(a, b batch) int { return a.rank - b.rank })
	return batches, nil
}

// arrival is a block or its *[BlockError]. Its batch waits until done is called.
type arrival struct {
	block *Block
	err   error
	done  func()
}

func (a arrival) handTo(yield func(*Block, error) bool) bool {
	defer a.done()
	return yield(a.block, a.err)
}

func (c *Client) fetchBatches(ctx context.Context, batches []batch, maxBytes int64, arrivals chan<- arrival) error {
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(maxBatches)
	inFlight := semaphore.NewWeighted(maxBytes)
	for _, b := range batches {
		if err := inFlight.Acquire(ctx, b.room); err != nil {
			return cmp.Or(fetches.Wait(), err)
		}
		fetches.Go(func() error {
			defer inFlight.Release(b.room)
			return c.fetchBatch(ctx, b, arrivals)
		})
	}
	return fetches.Wait()
}

// fetchBatch reads blocks ahead of the caller, as far as the batch has room. It
// can always send: FetchAll receives until the channel is closed.
func (c *Client) fetchBatch(ctx context.Context, b batch, arrivals chan<- arrival) error {
	room := semaphore.NewWeighted(b.room)
	var unread sync.WaitGroup
	defer unread.Wait()
	for block, err := range c.Fetch(ctx, b.Request) {
		if _, alone := errors.AsType[*BlockError](err); err != nil && !alone {
			return err
		}
		if err == nil && block.Size > b.room {
			unread.Add(1)
			arrivals <- arrival{block, nil, unread.Done}
			unread.Wait()
			continue
		}
		size := int64(0)
		if err == nil {
			size = block.Size
			if err := room.Acquire(ctx, size); err != nil {
				return err
			}
			if block, err = block.detach(); ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
		unread.Add(1)
		arrivals <- arrival{block, err, func() {
			room.Release(size)
			unread.Done()
		}}
	}
	return nil
}

// detach reads the block into one that outlives its fetch.
func (b *Block) detach() (*Block, error) {
	content := make([]byte, b.Size)
	if _, err := io.ReadFull(b, content); err != nil {
		return nil, err
	}
	return &Block{ID: b.ID, Size: b.Size, detached: bytes.NewReader(content)}, nil
}
