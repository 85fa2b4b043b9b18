package scenario

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/blockd/blockd/benchmarks/internal/dataset"
	"github.com/blockd/blockd/benchmarks/internal/load"
	"github.com/blockd/blockd/benchmarks/internal/measure"
	"github.com/blockd/blockd/benchmarks/internal/report"
	"github.com/blockd/blockd/benchmarks/internal/rig"
	"github.com/blockd/blockd/internal/testkit/sparkfiles"
)

const lone, together = 20, 2000

var (
	loneRegistration    = measure.Metric{Name: "A lone one", Unit: "ms"}
	slowestRegistration = measure.Metric{Name: "The slowest of 2,000 at once", Unit: "ms"}
)

// registration leaves a wide margin to the 5 s that an executor waits.
func registration(ctx context.Context, r *rig.Rig, servers []rig.Kind) (report.Result, error) {
	result, err := figures(ctx, r, servers, executors(lone+together), timeRegistrations, loneRegistration, slowestRegistration)
	wantAtMost(&result, slowestRegistration.Name, slowestRegistration, 1000)
	return result, err
}

// timeRegistrations includes connecting, which an executor has to wait for too.
func timeRegistrations(ctx context.Context, r *rig.Rig, kind rig.Kind, data dataset.Set) (measure.Sample, error) {
	server, err := r.Launch(ctx, kind)
	if err != nil {
		return nil, err
	}
	dirs := make([]sparkfiles.Executor, data.Executors)
	for id := range dirs {
		if dirs[id], err = data.Executor(id); err != nil {
			return nil, err
		}
	}
	latencies, errs := make([]time.Duration, len(dirs)), make([]error, len(dirs))
	register := func(id int, since time.Time) {
		errs[id] = load.Register(ctx, server.Addr, data.App, id, dirs[id])
		latencies[id] = time.Since(since)
	}

	for id := range lone {
		register(id, time.Now())
	}
	var crowd sync.WaitGroup
	start := time.Now()
	for id := lone; id < len(dirs); id++ {
		crowd.Go(func() { register(id, start) })
	}
	crowd.Wait()
	return measure.Sample{
		loneRegistration:    milliseconds(measure.Percentile(latencies[:lone], 50)),
		slowestRegistration: milliseconds(slices.Max(latencies[lone:])),
	}, cmp.Or(errs...)
}
