package measure

import (
	"math"
	"slices"
	"time"
)

// Summary condenses the rounds of one metric.
type Summary struct {
	Median, Min, Max float64
}

// Summarize needs at least one value.
func Summarize(values []float64) Summary {
	sorted := slices.Sorted(slices.Values(values))
	n := len(sorted)
	return Summary{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1]}
}

// Spread is half the range, as a share of the median.
func (s Summary) Spread() float64 {
	if s.Median == 0 {
		return 0
	}
	return (s.Max - s.Min) / 2 / math.Abs(s.Median)
}

// Percentile returns the smallest latency that percent of them do not exceed. It needs at least one.
func Percentile(latencies []time.Duration, percent int) time.Duration {
	sorted := slices.Sorted(slices.Values(latencies))
	rank := (len(sorted)*percent + 99) / 100
	return sorted[max(rank, 1)-1]
}
