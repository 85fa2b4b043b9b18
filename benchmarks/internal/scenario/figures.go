package scenario

import (
	"context"

	"github.com/blockd/blockd/benchmarks/internal/dataset"
	"github.com/blockd/blockd/benchmarks/internal/load"
	"github.com/blockd/blockd/benchmarks/internal/measure"
	"github.com/blockd/blockd/benchmarks/internal/report"
	"github.com/blockd/blockd/benchmarks/internal/rig"
)

// probe takes figures from a server that it starts itself, afresh for each round.
type probe func(ctx context.Context, r *rig.Rig, kind rig.Kind, data dataset.Set) (measure.Sample, error)

// executors is a job of n executors with one block each.
func executors(n int) dataset.Shape {
	return dataset.Shape{Executors: n, MapsPerExecutor: 1, Reduces: 1, Stride: 1, BlockSize: kib}
}

func figures(ctx context.Context, r *rig.Rig, servers []rig.Kind, shape dataset.Shape, take probe, metrics ...measure.Metric) (report.Result, error) {
	data, err := r.Data(ctx, shape)
	if err != nil {
		return report.Result{}, err
	}
	var contenders []measure.Contender
	for _, kind := range servers {
		contenders = append(contenders, measure.Contender{Name: string(kind), Run: func(ctx context.Context) (measure.Sample, error) {
			defer r.EndRow()
			return take(ctx, r, kind, data)
		}})
	}
	series, err := r.InTurns(ctx, contenders, metrics...)
	return report.Result{Table: report.Table{Name: "figures", Tall: true}, Metrics: metrics, Series: series}, err
}

// fetchFrom fetches the one block of each executor from first up to end, on a new connection.
func fetchFrom(ctx context.Context, addr string, data dataset.Set, first, end int) error {
	conn, err := load.Dial(ctx, addr, load.SmallBuffer)
	if err != nil {
		return err
	}
	defer conn.Close()
	for id := first; id < end; id++ {
		if err := conn.Fetch(ctx, data, load.Request{Executor: id, FirstMap: int64(id), Maps: 1}); err != nil {
			return err
		}
	}
	return nil
}
