package rpc

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/blockd/blockd/benchmarks/internal/dataset"
	"github.com/blockd/blockd/benchmarks/internal/measure"
)

// MessageSize is the bytes that a call carries each way.
const MessageSize = 64

// Plan describes a load: callers that each wait for one echo at a time, a file fetched over and over, or both.
type Plan struct {
	Callers  int
	Pause    time.Duration // between a caller's calls
	FileSize int64
	FileKey  dataset.Key
}

// Round is one spell of load. It runs past its Duration to finish a file, and the callers go on until then.
type Round struct {
	Plan
	Stack    Stack
	Addr     string
	Duration time.Duration
}

// Outcome is what a round did.
type Outcome struct {
	Elapsed  time.Duration
	Calls    int
	P50, P99 time.Duration
	Bytes    int64 // of files
}

// Generator runs rounds that differ only in their Duration, and keeps its connections between them.
type Generator struct{ stub stub }

// Run runs one round.
func (g *Generator) Run(ctx context.Context, round Round) (outcome Outcome, err error) {
	if g.stub == nil {
		if g.stub, err = round.Stack.dial(ctx, round.Addr, round.Plan); err != nil {
			return Outcome{}, err
		}
	}
	var (
		callers errgroup.Group
		over    atomic.Bool
	)
	latencies := make([][]time.Duration, round.Callers)
	start := time.Now()
	for caller := range round.Callers {
		callers.Go(func() (err error) {
			latencies[caller], err = g.keepCalling(ctx, caller, round.Pause, &over)
			return err
		})
	}
	callers.Go(func() (err error) {
		defer over.Store(true)
		if round.FileSize == 0 {
			time.Sleep(round.Duration)
			return nil
		}
		outcome.Bytes, err = g.keepFetching(ctx, round.Plan, start.Add(round.Duration))
		return err
	})
	if err := callers.Wait(); err != nil {
		return Outcome{}, err
	}
	outcome.Elapsed = time.Since(start)
	if all := slices.Concat(latencies...); len(all) > 0 {
		slices.Sort(all) // once for both
		outcome.Calls, outcome.P50, outcome.P99 = len(all), measure.Percentile(all, 50), measure.Percentile(all, 99)
	}
	return outcome, nil
}

// Close closes the connections.
func (g *Generator) Close() {
	if g.stub != nil {
		g.stub.close()
	}
}

// keepCalling gives each call of a round its own content, so that a reply cannot pass for another's.
func (g *Generator) keepCalling(ctx context.Context, caller int, pause time.Duration, over *atomic.Bool) ([]time.Duration, error) {
	var latencies []time.Duration
	request := new(message)
	for key := dataset.Key(caller) << 32; len(latencies) == 0 || !over.Load(); key++ {
		request.Value = key.Append(request.Value[:0], MessageSize)
		start := time.Now()
		reply, err := g.stub.echo(ctx, caller, request)
		latencies = append(latencies, time.Since(start))
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(reply.GetValue(), request.Value) {
			return nil, fmt.Errorf("%w in an echo", dataset.ErrWrongBytes)
		}
		time.Sleep(pause)
	}
	return latencies, nil
}

func (g *Generator) keepFetching(ctx context.Context, plan Plan, until time.Time) (total int64, err error) {
	for total == 0 || time.Now().Before(until) {
		file := dataset.Checker{Key: plan.FileKey}
		if err := g.stub.download(ctx, plan.FileSize, &file); err != nil {
			return 0, err
		}
		if int64(file.At) != plan.FileSize {
			return 0, fmt.Errorf("%w: %d bytes came of %d", io.ErrUnexpectedEOF, file.At, plan.FileSize)
		}
		total += plan.FileSize
	}
	return total, nil
}
