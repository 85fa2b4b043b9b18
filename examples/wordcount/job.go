package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/blockd/blockd/shuffle"
)

const reducers = 4

// words may have an apostrophe inside.
var words = regexp.MustCompile(`[\pL\pM\pN]+('[\pL\pM\pN]+)*`)

// job has a map for each file, whose output goes to the node of the same index.
type job struct {
	client       *shuffle.Client
	nodes, files []string
	shuffleID    int32
	mergers      []string // none unless the maps push
}

func countWords(ctx context.Context, where cluster, files []string, push bool) (_ map[string]int, err error) {
	// A shuffle is written and merged only once, so each run takes a new one.
	j := job{client: shuffle.NewClient(shuffle.Config{App: "wordcount"}), files: files, shuffleID: rand.Int32()}
	defer j.client.Close()
	if j.nodes, err = j.place(ctx, where); err != nil {
		return nil, err
	}
	if push {
		j.mergers = slices.Compact(slices.Sorted(slices.Values(j.nodes)))
	}
	defer func() { err = cmp.Or(err, j.removeOutputs(context.WithoutCancel(ctx))) }()

	if err := inParallel(ctx, len(files), j.mapFile); err != nil {
		return nil, err
	}
	merged := j.finalize(ctx)
	var partitions [reducers]map[string]int
	err = inParallel(ctx, reducers, func(ctx context.Context, partition int) (err error) {
		partitions[partition], err = j.reduce(ctx, partition, merged[partition])
		return err
	})
	counts := map[string]int{}
	for _, partition := range partitions {
		maps.Copy(counts, partition) // no word is in two
	}
	return counts, err
}

// cluster is the addresses of nodes, or else of registries that know some.
type cluster struct{ nodes, registries []string }

// place chooses a node for each map.
func (j job) place(ctx context.Context, where cluster) (nodes []string, err error) {
	nodes = make([]string, len(j.files))
	registries := j.client.Cluster(where.registries...)
	for mapID := range nodes {
		if len(where.nodes) > 0 {
			nodes[mapID] = where.nodes[mapID%len(where.nodes)]
		} else if nodes[mapID], err = registries.Place(ctx, fmt.Sprint(j.shuffleID, mapID), 0); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

// mapFile counts one file, and uploads a partition of the counts for each reducer.
func (j job) mapFile(ctx context.Context, mapID int) error {
	text, err := os.ReadFile(j.files[mapID])
	if err != nil {
		return err
	}
	counts := map[string]int{}
	for _, word := range words.FindAllString(string(text), -1) {
		counts[strings.ToLower(word)]++
	}
	blocks := make([][]byte, reducers)
	for word, count := range counts {
		partition := crc32.ChecksumIEEE([]byte(word)) % reducers
		blocks[partition] = fmt.Appendln(blocks[partition], word, count)
	}
	output, err := j.client.CreateMap(ctx, j.executor(mapID), j.shuffleID, int64(mapID), shuffle.PutOptions{})
	if err != nil {
		return err
	}
	defer output.Abort()
	for _, block := range blocks {
		_, _ = output.Write(block) // Close reports a failure
		output.EndPartition()
	}
	if err := output.Close(); err != nil {
		return err
	}
	j.push(ctx, mapID, blocks)
	return nil
}

// reduce adds up one partition of every map's output, from all nodes at once. Blocks
// are whole lines, so a merged chunk reads just as they do.
func (j job) reduce(ctx context.Context, partition int, merged shuffle.Merged) (map[string]int, error) {
	counts := map[string]int{}
	for block, err := range j.client.FetchMerged(ctx, merged, j.requests(partition), 0) {
		if err != nil {
			return nil, err
		}
		for lines := bufio.NewReader(block); ; {
			var word string
			var count int
			if _, err := fmt.Fscanln(lines, &word, &count); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, err
			}
			counts[word] += count
		}
	}
	return counts, nil
}

func (j job) executor(mapID int) shuffle.Executor {
	return shuffle.Executor{Addr: j.nodes[mapID], ID: "mapper"}
}

// requests asks each node for its blocks of a partition.
func (j job) requests(partition int) []shuffle.Request {
	byNode := map[string]shuffle.Request{}
	for mapID, node := range j.nodes {
		block := shuffle.ShuffleBlock(j.shuffleID, int64(mapID), int32(partition))
		byNode[node] = shuffle.Request{Executor: j.executor(mapID), Blocks: append(byNode[node].Blocks, block)}
	}
	return slices.Collect(maps.Values(byNode))
}

func (j job) removeOutputs(ctx context.Context) (failures error) {
	for _, r := range j.requests(0) { // naming one block removes its whole map output
		_, err := j.client.Remove(ctx, r.Executor, r.Blocks...)
		failures = errors.Join(failures, err)
	}
	return errors.Join(failures, j.removeMerged(ctx))
}

func inParallel(ctx context.Context, count int, task func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	for i := range count {
		group.Go(func() error { return task(ctx, i) })
	}
	return group.Wait()
}
