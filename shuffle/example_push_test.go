package shuffle_test

import (
	"context"
	"fmt"
	"io"

	"github.com/blockd/blockd/shuffle"
)

func ExampleClient_Push() {
	addr, stop := serveOneMap("", "", "") // or the address of any blockd
	defer stop()
	ctx, client := context.Background(), shuffle.NewClient(shuffle.Config{App: "app-2"})
	defer client.Close()

	// Each of three maps stores its output: here, a block for each of two partitions.
	mapper := shuffle.Executor{Addr: addr, ID: "mapper"}
	outputs := [][][]byte{{[]byte("a0 "), []byte("b0 ")}, {[]byte("a1 "), []byte("b1 ")}, {[]byte("a2 "), []byte("b2 ")}}
	for mapID, blocks := range outputs {
		output, err := client.CreateMap(ctx, mapper, 0, int64(mapID), shuffle.PutOptions{})
		check(err)
		for _, block := range blocks {
			_, _ = output.Write(block) // Close reports a failure too
			output.EndPartition()
		}
		check(output.Close())
	}

	merge := shuffle.Merge{Shuffle: 0, Partitions: 2, Mergers: []string{addr}}
	for mapID, blocks := range outputs[:2] { // the third map is too slow
		if _, err := client.Push(ctx, merge, int64(mapID), blocks); err != nil {
			fmt.Println("not all is merged:", err)
		}
	}
	merged, err := client.Finalize(ctx, merge)
	if err != nil {
		fmt.Println("not all is merged:", err)
	}

	requests := []shuffle.Request{{Executor: mapper, Blocks: []shuffle.BlockID{
		shuffle.ShuffleBlock(0, 0, 1), shuffle.ShuffleBlock(0, 1, 1), shuffle.ShuffleBlock(0, 2, 1),
	}}}
	for block, err := range client.FetchMerged(ctx, merged[1], requests, 0) {
		check(err)
		content, err := io.ReadAll(block)
		check(err)
		fmt.Printf("%v: %q\n", block.ID, content)
	}
	check(client.RemoveMerged(ctx, merge))
	// Output:
	// shuffleChunk_0_0_1_0: "b0 b1 "
	// shuffle_0_2_1: "b2 "
}
