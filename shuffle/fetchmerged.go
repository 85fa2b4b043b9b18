package shuffle

import (
	"bytes"
	"context"
	"io"
	"iter"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/protocol/blockmsg"
)

// mergerID is the executor id under which Spark knows every merger.
const mergerID = "shuffle-push-merger"

// FetchMerged is [Client.FetchAll] that takes what it can from a merged partition.
// The bytes of each requested block come exactly once: either in a block of
// [KindChunk], which joins several with nothing between them, or by themselves.
//
// A chunk is yielded only when all of it is in memory. If one cannot be had, or
// holds a block that was not requested, the originals of its blocks are fetched
// in its place. So a merger's failure is never an error.
func (c *Client) FetchMerged(ctx context.Context, merged Merged, requests []Request, maxBytes int64) iter.Seq2[*Block, error] {
	return func(yield func(*Block, error) bool) {
		wanted := roaring.New()
		for _, request := range requests {
			if err := request.check(); err != nil {
				yield(nil, err)
				return
			}
			for _, id := range request.Blocks {
				if merged.has(id) {
					wanted.Add(uint32(id.Map))
				}
			}
		}
		delivered := roaring.New()
		for chunk, maps := range c.mergedChunks(ctx, merged, wanted) {
			if delivered.Or(maps); !yield(chunk, nil) {
				return
			}
		}
		rest := make([]Request, len(requests))
		for i, request := range requests {
			rest[i] = request.without(func(id BlockID) bool { return merged.has(id) && delivered.Contains(uint32(id.Map)) })
		}
		c.FetchAll(ctx, rest, maxBytes)(yield)
	}
}

func (m Merged) has(id BlockID) bool {
	return m.Maps != nil && id == ShuffleBlock(m.Shuffle, id.Map, m.Reduce) &&
		id.Map >= 0 && id.Map <= math.MaxInt32 && m.Maps.Contains(uint32(id.Map))
}

func (r Request) without(drop func(BlockID) bool) Request {
	rest := r
	rest.Blocks, rest.Sizes = nil, nil
	for i, id := range r.Blocks {
		if drop(id) {
			continue
		}
		if rest.Blocks = append(rest.Blocks, id); r.Sizes != nil {
			rest.Sizes = append(rest.Sizes, r.Sizes[i])
		}
	}
	return rest
}

// mergedChunks yields the chunks that hold only wanted maps and arrive whole, each
// with its maps.
func (c *Client) mergedChunks(ctx context.Context, merged Merged, wanted *roaring.Bitmap) iter.Seq2[*Block, *roaring.Bitmap] {
	return func(yield func(*Block, *roaring.Bitmap) bool) {
		if wanted.IsEmpty() {
			return
		}
		mapsOf := c.mapsOfChunks(ctx, merged)
		request := Request{Executor: Executor{Addr: merged.Addr, ID: mergerID}}
		for chunk, maps := range mapsOf {
			if !maps.IsEmpty() && maps.AndCardinality(wanted) == maps.GetCardinality() {
				request.Blocks = append(request.Blocks, ChunkBlock(merged.Shuffle, merged.MergeID, merged.Reduce, int32(chunk)))
			}
		}
		impatient := *c
		impatient.retry = client.Retry{For: -1}
		var content []byte
		for chunk, err := range impatient.Fetch(ctx, request) {
			if err != nil || chunk.Size == 0 || chunk.Size > merged.Size {
				continue
			}
			content = slices.Grow(content[:0], int(chunk.Size))[:chunk.Size]
			if _, err := io.ReadFull(chunk, content); err != nil {
				continue
			}
			if !yield(&Block{ID: chunk.ID, Size: chunk.Size, detached: bytes.NewReader(content)}, mapsOf[chunk.ID.Chunk]) {
				return
			}
		}
	}
}

// mapsOfChunks returns nothing unless the chunks share out exactly the maps that
// the merger reported when it was finalized.
func (c *Client) mapsOfChunks(ctx context.Context, merged Merged) []*roaring.Bitmap {
	ctx, cancel := context.WithTimeout(ctx, mergerPatience)
	defer cancel()
	chunks, encoded, err := c.transport.MergedMeta(ctx, merged.Addr, protocol.MergedBlockMetaRequest{
		AppID: c.app, ShuffleID: merged.Shuffle, ShuffleMergeID: merged.MergeID, ReduceID: merged.Reduce,
	})
	if err != nil {
		return nil
	}
	mapsOf, err := blockmsg.ParseBitmaps(encoded, chunks)
	if err != nil {
		return nil
	}
	all := roaring.New()
	for _, maps := range mapsOf {
		if all.Intersects(maps) {
			return nil
		}
		all.Or(maps)
	}
	if !all.Equals(merged.Maps) {
		return nil
	}
	return mapsOf
}

func (c *Client) openChunksMessage(request *Request, run []int) blockmsg.Message {
	first := request.Blocks[run[0]]
	m := &blockmsg.FetchShuffleBlockChunks{
		AppID: c.app, ExecID: request.Executor.ID, ShuffleID: first.Shuffle, ShuffleMergeID: first.MergeID,
	}
	for _, position := range run {
		id := &request.Blocks[position]
		m.ReduceIDs = append(m.ReduceIDs, id.Reduce)
		m.ChunkIDs.Add(id.Chunk)
	}
	return m
}
