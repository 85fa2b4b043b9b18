package scenario

import (
	"slices"
	"testing"

	"github.com/blockd/blockd/benchmarks/internal/measure"
	"github.com/blockd/blockd/benchmarks/internal/report"
)

func TestOutrunComparesInTheRightDirection(t *testing.T) {
	series := func(name string, rate, cpu, latency float64) measure.Series {
		return measure.Series{Name: name, Rounds: map[measure.Metric][]float64{blockRate: {rate}, serverCPU: {cpu}, p99: {latency}}}
	}
	spark := series("spark", 100, 20, 10)
	for name, test := range map[string]struct {
		series []measure.Series
		met    []bool
	}{
		"just enough":   {[]measure.Series{series("blockd", 400, 4, 10), spark}, []bool{true, true, true}},
		"just short":    {[]measure.Series{series("blockd", 399, 4.1, 11), spark}, []bool{false, false, false}},
		"without Spark": {[]measure.Series{series("blockd", 400, 4, 10)}, nil},
	} {
		result := report.Result{Series: test.series}
		outrun(4, 5)(&result)
		if !slices.EqualFunc(result.Targets, test.met, func(target report.Target, met bool) bool { return target.Met() == met }) {
			t.Errorf("%s: got %+v, want met: %v", name, result.Targets, test.met)
		}
	}
}
