package scenario

import (
	"github.com/blockd/blockd/benchmarks/internal/measure"
	"github.com/blockd/blockd/benchmarks/internal/report"
	"github.com/blockd/blockd/benchmarks/internal/rig"
)

// goal adds targets to a result.
type goal func(*report.Result)

// outrun wants blockd so many times as fast as Spark and as frugal with the CPU, with a p99 no worse.
func outrun(speed, frugality float64) goal {
	const blockd, spark = string(rig.Blockd), string(rig.Spark)
	return func(r *report.Result) {
		wantRatio(r, report.Target{Name: "Blocks/s, to Spark's", Limit: speed, AtLeast: true}, blockRate, blockd, spark)
		wantRatio(r, report.Target{Name: "Blocks per CPU second, to Spark's", Limit: frugality, AtLeast: true}, serverCPU, spark, blockd)
		wantRatio(r, report.Target{Name: "p99, to Spark's", Limit: 1}, p99, blockd, spark)
	}
}

func memoryBelow(limitMiB float64) goal {
	return func(r *report.Result) { wantAtMost(r, "Peak memory", peakMemory, limitMiB) }
}

// wantAtMost bounds one of blockd's figures, if blockd took part.
func wantAtMost(r *report.Result, name string, m measure.Metric, limit float64) {
	if value, ok := r.Value(string(rig.Blockd), m); ok {
		r.Targets = append(r.Targets, report.Target{Name: name, Unit: m.Unit, Value: value, Limit: limit})
	}
}

// wantRatio bounds the ratio of two contenders' figures, if both took part.
func wantRatio(r *report.Result, target report.Target, m measure.Metric, over, under string) {
	if value, ok := ratio(r, m, over, under); ok {
		target.Value, target.Unit = value, "x"
		r.Targets = append(r.Targets, target)
	}
}

func ratio(r *report.Result, m measure.Metric, over, under string) (float64, bool) {
	numerator, hasOver := r.Value(over, m)
	denominator, hasUnder := r.Value(under, m)
	return numerator / denominator, hasOver && hasUnder
}
