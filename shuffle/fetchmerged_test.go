package shuffle_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/blockd/blockd/internal/testkit/relay"
	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/protocol/blockmsg"
	"github.com/blockd/blockd/shuffle"
	"github.com/blockd/blockd/shuffle/node"
)

// outputs is the blocks of shuffle 0, by map and partition. Each begins with its
// map's id, so that a chunk can be taken apart.
type outputs struct {
	*testnode.Executor
	blocks [][][]byte
}

const mapIDSize = 4

func writeOutputs(e *testnode.Executor, mapCount, partitions int, size func(mapID, reduce int) int) outputs {
	o := outputs{e, make([][][]byte, mapCount)}
	for mapID := range mapCount {
		var contents []string
		for reduce := range partitions {
			block := binary.BigEndian.AppendUint32(nil, uint32(mapID))
			block = append(block, sparkfiles.Content(uint64(mapID*partitions+reduce), size(mapID, reduce))...)
			o.blocks[mapID], contents = append(o.blocks[mapID], block), append(contents, string(block))
		}
		e.WriteMap(int64(mapID), contents...)
	}
	return o
}

func (o outputs) requests(reduce int32, mapIDs []int) []shuffle.Request {
	request := shuffle.Request{Executor: o.Executor.Executor}
	for _, mapID := range mapIDs {
		request.Blocks = append(request.Blocks, shuffle.ShuffleBlock(0, int64(mapID), reduce))
		request.Sizes = append(request.Sizes, int64(len(o.blocks[mapID][reduce])))
	}
	return []shuffle.Request{request}
}

func (o outputs) allMaps() (mapIDs []int) {
	for mapID := range o.blocks {
		mapIDs = append(mapIDs, mapID)
	}
	return mapIDs
}

// wantOnce checks that a fetch has the blocks of these maps, once each, and
// returns how many came in chunks.
func (o outputs) wantOnce(t rapid.TB, fetch iter.Seq2[*shuffle.Block, error], reduce int32, mapIDs []int) (inChunks int) {
	t.Helper()
	got := map[int]bool{}
	for block, err := range fetch {
		var content []byte
		if err == nil {
			content, err = io.ReadAll(block)
		}
		if err != nil {
			t.Fatal(err)
		}
		for len(content) > 0 {
			mapID := int(binary.BigEndian.Uint32(content[:mapIDSize]))
			rest, whole := bytes.CutPrefix(content, o.blocks[mapID][reduce])
			if !whole || got[mapID] {
				t.Fatalf("in %v, map %d is whole: %v, and came before: %v", block.ID, mapID, whole, got[mapID])
			}
			if content, got[mapID] = rest, true; block.ID.Kind == shuffle.KindChunk {
				inChunks++
			}
		}
	}
	if got := slices.Sorted(maps.Keys(got)); !slices.Equal(got, slices.Sorted(slices.Values(mapIDs))) {
		t.Fatalf("got maps %v, want %v", got, mapIDs)
	}
	return inChunks
}

func mostlySound(faults ...fault) *rapid.Generator[fault] {
	return rapid.SampledFrom(append(slices.Repeat([]fault{sound}, 3*len(faults)), faults...))
}

func TestEachBlockComesOnceWhateverTheMergerDoes(t *testing.T) {
	const mapCount = 10
	// Sizes on either side of where a chunk is read as it arrives.
	o := writeOutputs(start(t), mapCount, 1, func(mapID, _ int) int { return []int{0, 30, 20_000, 70_000}[mapID%4] })
	c, m, ctx := mergingClient(t), startFaultyMerger(t, script{}), t.Context()
	mapID := rapid.IntRange(0, mapCount-1)
	var fromChunks, fellBack int
	rapid.Check(t, func(t *rapid.T) {
		dropped := rapid.SliceOfN(mapID, 0, 3).Draw(t, "dropped")
		chunkFaults := rapid.SliceOfN(mostlySound(refuses, hangsUp, empties, cutsHalf), mapCount+1, mapCount+1).Draw(t, "chunks")
		m.restart(script{
			blocksPerChunk: rapid.IntRange(1, 4).Draw(t, "blocks in a chunk"),
			finalize:       mostlySound(refuses, hangsUp).Draw(t, "finalize"),
			meta:           mostlySound(refuses, hangsUp, garbles, omits, repeats).Draw(t, "meta"),
			chunk:          func(chunk int32) fault { return chunkFaults[chunk] },
			push: func(push *blockmsg.PushBlockStream) (blockmsg.PushCode, fault) {
				if slices.Contains(dropped, int(push.MapIndex)) {
					return blockmsg.PushCollision, sound
				}
				return blockmsg.PushSuccess, sound
			},
		})
		merge := shuffle.Merge{Partitions: 1, Mergers: []string{m.addr}}
		for _, mapID := range append(rapid.Permutation(o.allMaps()).Draw(t, "pushed"), rapid.SliceOfN(mapID, 0, 3).Draw(t, "again")...) {
			if _, err := c.Push(ctx, merge, int64(mapID), o.blocks[mapID]); err != nil {
				t.Fatal(err)
			}
		}
		merged, _ := c.Finalize(ctx, merge)
		if mostlySound(hangsUp).Draw(t, "the merger") != sound {
			merged[0].Addr = gone
		}
		// Such as failed attempts, which pushed although their output is not used.
		unwanted := rapid.SliceOfN(mapID, 0, 2).Draw(t, "unwanted")
		wanted := slices.DeleteFunc(o.allMaps(), func(mapID int) bool { return slices.Contains(unwanted, mapID) })

		inChunks := o.wantOnce(t, c.FetchMerged(ctx, merged[0], o.requests(0, wanted), 0), 0, wanted)
		if inChunks > 0 {
			fromChunks++
			if slices.ContainsFunc(chunkFaults[:2], func(f fault) bool { return f != sound }) {
				fellBack++
			}
		}
	})
	if fellBack == 0 || fellBack == fromChunks {
		t.Errorf("of %d cases that read chunks, %d also lost one; want some but not all", fromChunks, fellBack)
	}
}

func TestOnlyTheBlocksOfAFailedChunkAreFetchedAgain(t *testing.T) {
	o := writeOutputs(start(t), 8, 1, func(int, int) int { return 50_000 })
	for failure, want := range map[fault]int{sound: 8, refuses: 6, empties: 6, cutsHalf: 2} {
		c, ctx := mergingClient(t), wiretest.Context(t)
		m := startFaultyMerger(t, script{blocksPerChunk: 2, chunk: func(chunk int32) fault {
			return []fault{sound, failure, sound, sound}[chunk]
		}})
		merged := o.merge(t, c, shuffle.Merge{Partitions: 1, Mergers: []string{m.addr}})
		got := o.wantOnce(t, c.FetchMerged(ctx, merged[0], o.requests(0, o.allMaps()), 0), 0, o.allMaps())
		wiretest.Equal(t, "blocks in chunks, after "+string(failure), got, want)
	}
}

func TestChunksThatDoNotAddUpAreAnError(t *testing.T) {
	o, c := writeOutputs(start(t), 4, 1, func(int, int) int { return 10 }), mergingClient(t)
	m := startFaultyMerger(t, script{blocksPerChunk: 2, chunk: func(chunk int32) fault { return []fault{shortens, sound}[chunk] }})
	merged := o.merge(t, c, shuffle.Merge{Partitions: 1, Mergers: []string{m.addr}})
	var last error
	for _, err := range c.FetchMerged(t.Context(), merged[0], o.requests(0, o.allMaps()), 0) {
		last = err
	}
	wiretest.ErrorIs(t, last, shuffle.ErrChanged)
}

func TestAMapIDThatTwoExecutorsUseIsNotTakenFromAChunk(t *testing.T) {
	o, other, c := writeOutputs(start(t), 1, 1, func(int, int) int { return 10 }), start(t), mergingClient(t)
	other.WriteMap(0, "another block")
	m := startFaultyMerger(t, script{chunk: func(int32) fault { return sound }})
	merged := o.merge(t, c, shuffle.Merge{Partitions: 1, Mergers: []string{m.addr}})
	requests := append(o.requests(0, []int{0}), shuffle.Request{Executor: other.Executor, Blocks: []shuffle.BlockID{shuffle.ShuffleBlock(0, 0, 0)}})

	_, got := collect(t, c.FetchMerged(t.Context(), merged[0], requests, 0))
	if slices.Sort(got); !slices.Equal(got, []string{string(o.blocks[0][0]), "another block"}) {
		t.Errorf("got %q", got)
	}
}

// merge pushes every map, and finalizes.
func (o outputs) merge(t *testing.T, c *shuffle.Client, merge shuffle.Merge) []shuffle.Merged {
	t.Helper()
	for mapID, blocks := range o.blocks {
		_, err := c.Push(t.Context(), merge, int64(mapID), blocks)
		must(t, err)
	}
	merged, err := c.Finalize(t.Context(), merge)
	must(t, err)
	return merged
}

func TestFetchMergedLeavesOtherBlocksAsTheyAre(t *testing.T) {
	o, c := writeOutputs(start(t), 2, 2, func(int, int) int { return 10 }), mergingClient(t)
	m := startFaultyMerger(t, script{chunk: func(int32) fault { return sound }})
	merged := o.merge(t, c, shuffle.Merge{Partitions: 2, Mergers: []string{m.addr}})
	others := []shuffle.BlockID{shuffle.ShuffleBlock(0, 0, 1), shuffle.BatchBlock(0, 0, 0, 2), shuffle.ShuffleBlock(0, 1<<32, 0)}
	requests := append(o.requests(0, []int{0}), shuffle.Request{Executor: o.Executor.Executor, Blocks: others})

	ids, _ := collect(t, c.FetchMerged(t.Context(), merged[0], requests, 0))
	if want := append([]shuffle.BlockID{shuffle.ChunkBlock(0, 0, 0, 0)}, others...); !slices.Equal(ids, want) {
		t.Errorf("got %v, want %v", ids, want)
	}
	for _, err := range c.FetchMerged(t.Context(), merged[0], requests, 0) {
		must(t, err)
		break // a further yield would panic
	}
	requests[0].Sizes = []int64{}
	_ = onlyError(t, c.FetchMerged(t.Context(), merged[0], requests, 0))
}

func TestEachBlockComesOnceFromNodesWhoseConnectionsBreak(t *testing.T) {
	const mapCount, partitions = 12, 3
	o := writeOutputs(start(t), mapCount, partitions, func(mapID, reduce int) int { return []int{1, 3000, 40_000}[(mapID+reduce)%3] })
	var allowance atomic.Int64
	var mergers []string
	for range 2 {
		n := testnode.Start(t, node.Config{MinMergedChunkSize: 70_000})
		mergers = append(mergers, relay.Start(t, n.Addr, func(int) int64 { return allowance.Load() }).Addr)
	}
	merge, ctx := shuffle.Merge{Partitions: partitions, Mergers: mergers}, t.Context()
	// Each step has connections of its own, which carry so many of the merger's bytes.
	step := func(t *rapid.T, name string, most int64, run func(*shuffle.Client)) {
		allowance.Store(rapid.OneOf(rapid.Just[int64](relay.Whole), rapid.Int64Range(0, most)).Draw(t, name))
		c := shuffle.NewClient(shuffle.Config{App: testnode.App})
		defer c.Close()
		run(c)
	}
	outcomes := map[int]bool{}
	rapid.Check(t, func(t *rapid.T) {
		merge.ID++
		pushed := rapid.SliceOfN(rapid.IntRange(0, mapCount-1), mapCount, 3*mapCount).Draw(t, "pushed")
		var merged []shuffle.Merged
		step(t, "pushing", 1000, func(c *shuffle.Client) {
			var pushes sync.WaitGroup
			defer pushes.Wait()
			for _, mapID := range pushed {
				pushes.Go(func() { _, _ = c.Push(ctx, merge, int64(mapID), o.blocks[mapID]) })
			}
		})
		step(t, "finalizing", 300, func(c *shuffle.Client) { merged, _ = c.Finalize(ctx, merge) })
		step(t, "reading", 200_000, func(c *shuffle.Client) {
			for reduce := range int32(partitions) {
				outcomes[o.wantOnce(t, c.FetchMerged(ctx, merged[reduce], o.requests(reduce, o.allMaps()), 0), reduce, o.allMaps())] = true
			}
		})
	})
	if len(outcomes) < 4 {
		t.Errorf("the numbers of blocks that came in chunks were only %v", outcomes)
	}
}
