package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/blockd/blockd/benchmarks/internal/dataset"
	"github.com/blockd/blockd/shuffle"
)

// Job pushes a set of one executor's maps to a merger, and reads it back, with the library that Go jobs use.
type Job struct {
	Data   dataset.Set
	addr   string
	client *shuffle.Client
	block  []byte
}

// NewJob returns a job, which the caller must close.
func NewJob(addr string, data dataset.Set) *Job {
	client := shuffle.NewClient(shuffle.Config{App: data.App, RetryFor: -1})
	return &Job{Data: data, addr: addr, client: client, block: make([]byte, data.BlockSize)}
}

// Close closes the connections.
func (j *Job) Close() { j.client.Close() }

func (j *Job) merge(shuffleID int32) shuffle.Merge {
	return shuffle.Merge{Shuffle: shuffleID, Partitions: j.Data.Reduces, Mergers: []string{j.addr}}
}

// Merge pushes every block as part of a shuffle, and finalizes it. Each connection pipelines
// the blocks of one map, and waits for their answers.
func (j *Job) Merge(ctx context.Context, shuffleID int32, connections int) ([]shuffle.Merged, error) {
	var begun atomic.Int64
	mappers, pushing := errgroup.WithContext(ctx)
	for range connections {
		mappers.Go(func() error {
			blocks := make([][]byte, j.Data.Reduces)
			for mapID := begun.Add(1) - 1; mapID < int64(j.Data.Maps()); mapID = begun.Add(1) - 1 {
				for reduce := range blocks {
					blocks[reduce] = j.Data.Key(mapID, int32(reduce)).Append(blocks[reduce][:0], j.Data.BlockSize)
				}
				if _, err := j.client.Push(pushing, j.merge(shuffleID), mapID, blocks); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := mappers.Wait(); err != nil {
		return nil, err
	}
	return j.client.Finalize(ctx, j.merge(shuffleID))
}

// Remove asks for a shuffle's merged files to be deleted.
func (j *Job) Remove(ctx context.Context, shuffleID int32) error {
	return j.client.RemoveMerged(ctx, j.merge(shuffleID))
}

// ReadMerged checks that a partition's chunks hold exactly what the merger claims, and returns how many blocks that is.
func (j *Job) ReadMerged(ctx context.Context, partition shuffle.Merged) (blocks int, _ error) {
	if partition.Maps == nil {
		return 0, nil
	}
	var mapIDs []int64
	for _, mapID := range partition.Maps.ToArray() {
		mapIDs = append(mapIDs, int64(mapID))
	}
	return len(mapIDs), j.read(ctx, partition, mapIDs, shuffle.KindChunk)
}

// ReadUnmerged checks a partition in the maps' own outputs, and returns how many blocks that is.
func (j *Job) ReadUnmerged(ctx context.Context, reduce int32) (blocks int, _ error) {
	mapIDs := make([]int64, j.Data.Maps())
	for i := range mapIDs {
		mapIDs[i] = int64(i)
	}
	return len(mapIDs), j.read(ctx, shuffle.Merged{Shuffle: dataset.ShuffleID, Reduce: reduce}, mapIDs, shuffle.KindShuffle)
}

// read insists on one kind of block, since a fall-back would hide a merger's failure.
func (j *Job) read(ctx context.Context, partition shuffle.Merged, mapIDs []int64, kind shuffle.Kind) error {
	request := shuffle.Request{Executor: shuffle.Executor{Addr: j.addr, ID: "0"}}
	missing := map[dataset.Key]bool{}
	for _, mapID := range mapIDs {
		request.Blocks = append(request.Blocks, shuffle.ShuffleBlock(partition.Shuffle, mapID, partition.Reduce))
		missing[j.Data.Key(mapID, partition.Reduce)] = true
	}
	request.Sizes = slices.Repeat([]int64{int64(j.Data.BlockSize)}, len(mapIDs))
	for block, err := range j.client.FetchMerged(ctx, partition, []shuffle.Request{request}, 0) {
		if err != nil {
			return err
		}
		if block.ID.Kind != kind {
			return fmt.Errorf("%v came in the place of a merged chunk", block.ID)
		}
		if err := j.tickOff(block, block.Size, missing); err != nil {
			return fmt.Errorf("%v: %w", block.ID, err)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%w: partition %d lacks %d blocks", dataset.ErrWrongBytes, partition.Reduce, len(missing))
	}
	return nil
}

// tickOff accepts only whole blocks that are still missing, in any order.
func (j *Job) tickOff(blocks io.Reader, size int64, missing map[dataset.Key]bool) error {
	for at := int64(0); at < size; at += int64(len(j.block)) {
		_, err := io.ReadFull(blocks, j.block)
		key := dataset.Key(binary.BigEndian.Uint64(j.block))
		if err != nil || !missing[key] || !key.Matches(0, j.block) {
			return fmt.Errorf("%w in the block at offset %d", dataset.ErrWrongBytes, at)
		}
		delete(missing, key)
	}
	return nil
}
