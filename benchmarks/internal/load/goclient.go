package load

import (
	"context"
	"fmt"
	"strconv"

	"github.com/blockd/blockd/benchmarks/internal/dataset"
	"github.com/blockd/blockd/shuffle"
)

// goClient fetches through the library that Go jobs use.
type goClient struct {
	client *shuffle.Client
	addr   string
	ids    []shuffle.BlockID
	check  dataset.Checker
}

func newGoClient(addr, app string) *goClient {
	config := shuffle.Config{App: app, RetryFor: -1} // a retry would hide a server's failure
	return &goClient{client: shuffle.NewClient(config), addr: addr}
}

func (g *goClient) Close() { g.client.Close() }

func (g *goClient) Fetch(ctx context.Context, data dataset.Set, r Request) error {
	g.ids = g.ids[:0]
	for i := range int64(r.Maps) {
		g.ids = append(g.ids, shuffle.ShuffleBlock(dataset.ShuffleID, r.FirstMap+i, r.Reduce))
	}
	executor := shuffle.Executor{Addr: g.addr, ID: strconv.Itoa(r.Executor)}
	mapID := r.FirstMap
	for block, err := range g.client.Fetch(ctx, shuffle.Request{Executor: executor, Blocks: g.ids}) {
		if err != nil {
			return err
		}
		g.check = dataset.Checker{Key: data.Key(mapID, r.Reduce)}
		if _, err := block.WriteTo(&g.check); err != nil {
			return fmt.Errorf("%v: %w", block.ID, err)
		}
		if g.check.At != data.BlockSize {
			return fmt.Errorf("%v: %w: got %d, want %d", block.ID, dataset.ErrWrongBytes, g.check.At, data.BlockSize)
		}
		mapID++
	}
	if got := int(mapID - r.FirstMap); got != r.Maps {
		return fmt.Errorf("got %d blocks, want %d", got, r.Maps)
	}
	return nil
}
