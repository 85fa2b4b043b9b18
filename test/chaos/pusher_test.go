package chaos

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/shuffle"
)

const pushedMaps, pushedPartitions = 8, 4

// pushedBlock begins with its map's id, which tells its length.
func pushedBlock(id int32, mapID uint32, reduce int) []byte {
	identity := 1<<63 | uint64(id)<<16 | uint64(mapID)<<8 | uint64(reduce)
	size := rand.New(rand.NewPCG(identity, 0)).IntN(1 << (mapID + 10))
	return append(binary.BigEndian.AppendUint32(nil, mapID), sparkfiles.Content(identity, size)...)
}

// pusher merges one shuffle after another, over connections that are cut. Whatever
// finalizing reports must be there, through any restart.
func (w *world) pusher() actor {
	writer, reader := w.client(unreliable), w.client(reliable)
	merge := shuffle.Merge{Partitions: pushedPartitions, Mergers: []string{w.addr}}
	return func(ctx context.Context, random *rand.Rand) error {
		merge.Shuffle++
		for range pushedMaps {
			mapID, blocks := random.Uint32N(pushedMaps), make([][]byte, pushedPartitions)
			for reduce := range blocks {
				blocks[reduce] = pushedBlock(merge.Shuffle, mapID, reduce)
			}
			if _, err := writer.Push(ctx, merge, int64(mapID), blocks); errors.Is(err, shuffle.ErrTooLate) {
				return err
			}
		}
		merged, _ := reader.Finalize(ctx, merge) // after a failure nothing counts as merged
		pause(ctx, random, 100*time.Millisecond)
		for _, partition := range merged {
			if partition.Maps == nil {
				continue
			}
			if err := w.checkMerged(ctx, reader, partition); err != nil {
				return fmt.Errorf("partition %d of shuffle %d: %w", partition.Reduce, partition.Shuffle, err)
			}
			w.tally.add("merged partition")
		}
		_ = reader.RemoveMerged(ctx, merge) // it is best effort
		return nil
	}
}

// checkMerged takes a partition for one chunk, as it is far smaller than the least.
func (w *world) checkMerged(ctx context.Context, c *shuffle.Client, partition shuffle.Merged) error {
	id := shuffle.ChunkBlock(partition.Shuffle, 0, partition.Reduce, 0)
	var data []byte
	for chunk, err := range c.FetchAll(ctx, []shuffle.Request{{Executor: w.executor("merger"), Blocks: []shuffle.BlockID{id}}}, 0) {
		if err == nil {
			data, err = io.ReadAll(chunk)
		}
		if err != nil {
			return err
		}
	}
	found := roaring.New()
	for len(data) >= 4 {
		mapID, whole := binary.BigEndian.Uint32(data), false
		if mapID < pushedMaps {
			data, whole = bytes.CutPrefix(data, pushedBlock(partition.Shuffle, mapID, int(partition.Reduce)))
		}
		if !whole || !found.CheckedAdd(mapID) {
			return fmt.Errorf("the block of map %d is torn or repeated", mapID)
		}
	}
	if len(data) > 0 || !found.Equals(partition.Maps) {
		return fmt.Errorf("it holds %v and %d more bytes, and not %v", found, len(data), partition.Maps)
	}
	return nil
}
