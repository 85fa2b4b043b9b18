// Package measure runs contenders in turns, reads what their processes used, and condenses the results.
// It does not know what is being measured.
package measure

import (
	"context"
	"fmt"
)

// Metric names one kind of figure.
type Metric struct {
	Name string
	Unit string
	Peak bool // the worst round counts, not the median
}

// Sample is what one round measured.
type Sample map[Metric]float64

// Contender is one side of a comparison. Run measures one round.
type Contender struct {
	Name string
	Run  func(context.Context) (Sample, error)
}

// Series holds a contender's figures, round by round.
type Series struct {
	Name   string
	Rounds map[Metric][]float64
}

// Value is the one figure that stands for all rounds. It reports false if m was not measured.
func (s Series) Value(m Metric) (float64, bool) {
	if len(s.Rounds[m]) == 0 {
		return 0, false
	}
	summary := Summarize(s.Rounds[m])
	if m.Peak {
		return summary.Max, true
	}
	return summary.Median, true
}

// InTurns gives each contender one round, then each the next, so that a machine whose speed drifts
// treats all alike. Each round starts with a different contender, and progress hears of each turn as it ends.
func InTurns(ctx context.Context, rounds int, contenders []Contender, progress func(round int, name string, s Sample)) ([]Series, error) {
	series := make([]Series, len(contenders))
	for i, c := range contenders {
		series[i] = Series{Name: c.Name, Rounds: map[Metric][]float64{}}
	}
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			sample, err := contenders[i].Run(ctx)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", contenders[i].Name, err)
			}
			for metric, value := range sample {
				series[i].Rounds[metric] = append(series[i].Rounds[metric], value)
			}
			progress(round, contenders[i].Name, sample)
		}
	}
	return series, nil
}
