package shuffle_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/blockd/blockd/shuffle"
)

func ExampleClient_Put() {
	addr, stop := serveOneMap("", "", "") // or the address of any blockd
	defer stop()
	ctx, client := context.Background(), shuffle.NewClient(shuffle.Config{App: "app-1"})
	defer client.Close()

	info, err := client.Put(ctx, addr, "results/day-1", strings.NewReader("red green blue"), shuffle.PutOptions{})
	check(err)

	block, err := client.Get(ctx, addr, "results/day-1", shuffle.GetOptions{Offset: 4, Version: info.Version})
	check(err)
	defer block.Close()
	_, err = io.Copy(os.Stdout, block)
	check(err)
	// Output: green blue
}

func ExampleClient_CreateMap() {
	addr, stop := serveOneMap("", "", "") // or the address of any blockd
	defer stop()
	ctx, client := context.Background(), shuffle.NewClient(shuffle.Config{App: "app-1"})
	defer client.Close()

	mapper := shuffle.Executor{Addr: addr, ID: "mapper"}
	output, err := client.CreateMap(ctx, mapper, 0, 7, shuffle.PutOptions{})
	check(err)
	defer output.Abort()
	for _, partition := range []string{"red", "green"} {
		fmt.Fprint(output, partition) // Close reports a failure too
		output.EndPartition()
	}
	check(output.Close())

	requests := []shuffle.Request{{Executor: mapper, Blocks: []shuffle.BlockID{shuffle.ShuffleBlock(0, 7, 1)}}}
	for block, err := range client.FetchAll(ctx, requests, 48<<20) {
		check(err)
		_, err = io.Copy(os.Stdout, block)
		check(err)
	}
	// Output: green
}
