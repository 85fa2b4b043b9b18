//go:build ops

package page_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/shuffle"
)

// job is an application whose executors have each written one map output.
type job struct {
	t        *testing.T
	addr     string
	client   *shuffle.Client
	requests []shuffle.Request
}

func (n *node) job(t *testing.T, app string, executors, partitions, blockSize int) *job {
	t.Helper()
	j := &job{t: t, addr: n.Addr, client: shuffle.NewClient(shuffle.Config{App: app})}
	t.Cleanup(j.client.Close)
	content := sparkfiles.Content(1, blockSize)
	for i := range executors {
		request := shuffle.Request{Executor: shuffle.Executor{Addr: n.Addr, ID: fmt.Sprint(i)}}
		files, err := sparkfiles.New(n.options.Dirs[i%len(n.options.Dirs)], fmt.Sprintf("%p-%d", j, i), 1)
		must(t, err)
		var blocks [][]byte
		for reduce := range int32(partitions) {
			blocks, request.Blocks = append(blocks, content), append(request.Blocks, shuffle.ShuffleBlock(0, 0, reduce))
		}
		must(t, files.WriteMap(0, 0, blocks...))
		must(t, j.client.Register(t.Context(), request.Executor, files.Dirs, files.SubDirs))
		j.requests = append(j.requests, request)
	}
	return j
}

// keepFetching reads the executors' outputs in turn.
func (j *job) keepFetching(pause, cycle time.Duration) {
	j.repeat(pause, cycle, func(ctx context.Context, i int) error { return j.fetch(ctx, j.requests[i%len(j.requests)]) })
}

// keepUploading replaces a few named blocks in turn.
func (j *job) keepUploading(size int, pause, cycle time.Duration) {
	content := sparkfiles.Content(2, size)
	j.repeat(pause, cycle, func(ctx context.Context, i int) error {
		_, err := j.client.Put(ctx, j.addr, fmt.Sprint("part-", i%16), bytes.NewReader(content), shuffle.PutOptions{})
		return err
	})
}

// fetchMissing asks for a map output that was never written.
func (j *job) fetchMissing() {
	j.t.Helper()
	request := shuffle.Request{Executor: j.requests[0].Executor, Blocks: []shuffle.BlockID{shuffle.ShuffleBlock(3, 17, 0)}}
	if j.fetch(j.t.Context(), request) == nil {
		j.t.Error("a block that was never written arrived")
	}
}

func (j *job) fetch(ctx context.Context, request shuffle.Request) error {
	for block, err := range j.client.Fetch(ctx, request) {
		if err == nil {
			_, err = io.Copy(io.Discard, block)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// repeat works until the test ends. The pause swells and shrinks over a cycle, as stages come and go.
func (j *job) repeat(pause, cycle time.Duration, work func(ctx context.Context, i int) error) {
	ctx, began := j.t.Context(), time.Now()
	var working sync.WaitGroup
	j.t.Cleanup(working.Wait)
	working.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			if err := work(ctx, i); err != nil && ctx.Err() == nil {
				j.t.Error(err)
				return
			}
			swell := math.Exp(math.Cos(2*math.Pi*time.Since(began).Seconds()/cycle.Seconds()) / 2)
			time.Sleep(time.Duration(swell * float64(pause)))
		}
	})
}
