package main

import (
	"context"
	"log"

	"github.com/blockd/blockd/shuffle"
)

// Merging is best effort, so its failures are only logged: a reducer finds what
// was not merged in the maps' outputs.

func (j job) merge() shuffle.Merge {
	return shuffle.Merge{Shuffle: j.shuffleID, Partitions: reducers, Mergers: j.mergers}
}

func (j job) push(ctx context.Context, mapID int, blocks [][]byte) {
	if j.mergers == nil {
		return
	}
	if _, err := j.client.Push(ctx, j.merge(), int64(mapID), blocks); err != nil {
		log.Printf("pushing %s: %v", j.files[mapID], err)
	}
}

// finalize returns what was merged of each partition.
func (j job) finalize(ctx context.Context) []shuffle.Merged {
	if j.mergers == nil {
		return make([]shuffle.Merged, reducers)
	}
	merged, err := j.client.Finalize(ctx, j.merge())
	if err != nil {
		log.Print("finalizing: ", err)
	}
	return merged
}

func (j job) removeMerged(ctx context.Context) error {
	if j.mergers == nil {
		return nil
	}
	return j.client.RemoveMerged(ctx, j.merge())
}
