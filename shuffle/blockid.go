package shuffle

import (
	"fmt"
	"strconv"
	"strings"
)

// Kind tells what a [BlockID] names.
type Kind uint8

// The kinds of block, with their ids as Spark writes them.
const (
	KindShuffle Kind = iota + 1 // shuffle_<shuffle>_<map>_<reduce>
	KindBatch                   // shuffle_<shuffle>_<map>_<reduce>_<end>
	KindRDD                     // rdd_<rdd>_<partition>
	KindChunk                   // shuffleChunk_<shuffle>_<merge>_<reduce>_<chunk>
)

// BlockID names a block as Spark does. Fields that its kind lacks are zero.
type BlockID struct {
	// Map is the map task's attempt id.
	Map     int64
	Shuffle int32
	// A batch is the partitions from Reduce up to, but without, End.
	Reduce, End    int32
	RDD, Partition int32
	MergeID, Chunk int32
	Kind           Kind
}

// ShuffleBlock names one reduce partition of one map's output.
func ShuffleBlock(shuffle int32, mapID int64, reduce int32) BlockID {
	return BlockID{Kind: KindShuffle, Shuffle: shuffle, Map: mapID, Reduce: reduce}
}

// BatchBlock names the partitions from start up to, but without, end, joined.
func BatchBlock(shuffle int32, mapID int64, start, end int32) BlockID {
	return BlockID{Kind: KindBatch, Shuffle: shuffle, Map: mapID, Reduce: start, End: end}
}

// RDDBlock names a partition of an RDD that is cached on disk.
func RDDBlock(rdd, partition int32) BlockID {
	return BlockID{Kind: KindRDD, RDD: rdd, Partition: partition}
}

// ChunkBlock names a chunk of a merged partition: several maps' blocks, joined.
func ChunkBlock(shuffle, mergeID, reduce, chunk int32) BlockID {
	return BlockID{Kind: KindChunk, Shuffle: shuffle, MergeID: mergeID, Reduce: reduce, Chunk: chunk}
}

func (id BlockID) String() string {
	switch id.Kind {
	case KindShuffle:
		return fmt.Sprintf("shuffle_%d_%d_%d", id.Shuffle, id.Map, id.Reduce)
	case KindBatch:
		return fmt.Sprintf("shuffle_%d_%d_%d_%d", id.Shuffle, id.Map, id.Reduce, id.End)
	case KindRDD:
		return fmt.Sprintf("rdd_%d_%d", id.RDD, id.Partition)
	case KindChunk:
		return fmt.Sprintf("shuffleChunk_%d_%d_%d_%d", id.Shuffle, id.MergeID, id.Reduce, id.Chunk)
	default:
		return "invalid block id"
	}
}

// ParseBlockID reads what [BlockID.String] writes.
func ParseBlockID(text string) (BlockID, error) {
	prefix, rest, _ := strings.Cut(text, "_")
	var n [4]int64
	count := 0
	for field := range strings.SplitSeq(rest, "_") {
		bits := 31
		if prefix == "shuffle" && count == 1 {
			bits = 63
		}
		value, err := strconv.ParseUint(field, 10, bits)
		if err != nil || count == len(n) {
			count = 0
			break
		}
		n[count] = int64(value)
		count++
	}
	switch {
	case prefix == "shuffle" && count == 3:
		return ShuffleBlock(int32(n[0]), n[1], int32(n[2])), nil
	case prefix == "shuffle" && count == 4:
		return BatchBlock(int32(n[0]), n[1], int32(n[2]), int32(n[3])), nil
	case prefix == "rdd" && count == 2:
		return RDDBlock(int32(n[0]), int32(n[1])), nil
	case prefix == "shuffleChunk" && count == 4:
		return ChunkBlock(int32(n[0]), int32(n[1]), int32(n[2]), int32(n[3])), nil
	}
	return BlockID{}, fmt.Errorf("%.100q is not a block id: expected shuffle_<shuffle>_<map>_<reduce>, "+
		"shuffle_<shuffle>_<map>_<start>_<end>, shuffleChunk_<shuffle>_<merge>_<reduce>_<chunk> or rdd_<rdd>_<partition>", text)
}

// BlockError says that one block could not be had, and why.
type BlockError struct {
	ID  BlockID
	Err error
}

func (e *BlockError) Error() string {
	// blockd's own failures begin with the block's id already.
	prefix := e.ID.String() + ": "
	return prefix + strings.TrimPrefix(e.Err.Error(), prefix)
}

// Unwrap returns the cause.
func (e *BlockError) Unwrap() error { return e.Err }
