package scenario

import (
	"context"
	"fmt"
	"time"

	"github.com/blockd/blockd/benchmarks/internal/dataset"
	"github.com/blockd/blockd/benchmarks/internal/load"
	"github.com/blockd/blockd/benchmarks/internal/measure"
	"github.com/blockd/blockd/benchmarks/internal/report"
	"github.com/blockd/blockd/benchmarks/internal/rig"
)

var connectionMemory = measure.Metric{Name: "Resident memory a connection", Unit: "KiB"}

func idleConnections(ctx context.Context, r *rig.Rig, servers []rig.Kind) (report.Result, error) {
	result, err := figures(ctx, r, servers, executors(1), weighConnections, connectionMemory)
	wantAtMost(&result, connectionMemory.Name, connectionMemory, 16)
	return result, err
}

// weighConnections uses each connection before it falls idle, since one that never spoke may be cheaper.
func weighConnections(ctx context.Context, r *rig.Rig, kind rig.Kind, data dataset.Set) (measure.Sample, error) {
	const count, settle = 10_000, 500 * time.Millisecond
	request := load.Request{Maps: 1}
	server, err := r.Serve(ctx, kind, data)
	if err != nil {
		return nil, err
	}
	before, err := measure.UsageOf(server.Pid)
	if err != nil {
		return nil, err
	}
	conns := make([]*load.Conn, count)
	for i := range conns {
		if conns[i], err = load.Dial(ctx, server.Addr, load.SmallBuffer); err == nil {
			defer conns[i].Close()
			err = conns[i].Fetch(ctx, data, request)
		}
		if err != nil {
			return nil, fmt.Errorf("connection %d: %w", i, err)
		}
	}
	time.Sleep(settle)
	after, err := measure.UsageOf(server.Pid)
	if err != nil {
		return nil, err
	}
	for i, conn := range conns {
		if err := conn.Fetch(ctx, data, request); err != nil {
			return nil, fmt.Errorf("idle connection %d did not last: %w", i, err)
		}
	}
	return measure.Sample{connectionMemory: float64(after.Memory-before.Memory) / count / kib}, nil
}
