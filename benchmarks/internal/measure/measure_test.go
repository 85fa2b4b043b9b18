package measure

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
)

func TestSummarize(t *testing.T) {
	for _, test := range []struct {
		values []float64
		want   Summary
		spread float64
	}{
		{[]float64{7}, Summary{7, 7, 7}, 0},
		{[]float64{12, 8, 10}, Summary{10, 8, 12}, 0.2},
		{[]float64{9, 1, 5, 3}, Summary{4, 1, 9}, 1},
		{[]float64{0, 0}, Summary{}, 0},
	} {
		if got := Summarize(test.values); got != test.want || got.Spread() != test.spread {
			t.Errorf("Summarize(%v) = %v ±%v, want %v ±%v", test.values, got, got.Spread(), test.want, test.spread)
		}
	}
}

func TestPercentile(t *testing.T) {
	for _, test := range []struct{ n, percent, want int }{{1, 99, 1}, {10, 50, 5}, {10, 99, 10}, {100, 99, 99}, {1000, 99, 990}} {
		var descending []time.Duration
		for i := range test.n {
			descending = append(descending, time.Duration(test.n-i))
		}
		if got := Percentile(descending, test.percent); int(got) != test.want {
			t.Errorf("p%d of 1..%d = %d, want %d", test.percent, test.n, got, test.want)
		}
	}
}

func TestInTurnsRotatesAndKeepsFiguresApart(t *testing.T) {
	typical, worst := Metric{Name: "typical"}, Metric{Name: "worst", Peak: true}
	clock := 0.0
	tick := func(context.Context) (Sample, error) {
		clock++
		return Sample{typical: clock, worst: clock}, nil
	}
	var order []string
	series, err := InTurns(t.Context(), 3, []Contender{{"a", tick}, {"b", tick}}, func(_ int, name string, _ Sample) {
		order = append(order, name)
	})
	if want := []string{"a", "b", "b", "a", "a", "b"}; err != nil || !slices.Equal(order, want) {
		t.Fatalf("order %v, error %v; want %v", order, err, want)
	}
	median, _ := series[0].Value(typical)
	peak, _ := series[0].Value(worst)
	if _, found := series[0].Value(Metric{Name: "absent"}); median != 4 || peak != 5 || found {
		t.Errorf("turns 1, 4 and 5 gave median %v, peak %v, and an absent metric: %v", median, peak, found)
	}
}

func TestInTurnsStopsAtAFailure(t *testing.T) {
	failure := errors.New("broken")
	fail := func(context.Context) (Sample, error) { return nil, failure }
	if _, err := InTurns(t.Context(), 1, []Contender{{"a", fail}}, nil); !errors.Is(err, failure) {
		t.Errorf("got %v, want %v", err, failure)
	}
}

func TestCPUAgreesWithGetrusage(t *testing.T) {
	used := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			t.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	const slack = 10 * time.Millisecond // other threads' time is brought up to date at each tick
	before := used()
	for before < 5*slack {
		before = used()
	}
	usage, err := UsageOf(os.Getpid())
	if after := used(); err != nil || usage.CPU < before-slack || usage.CPU > after+slack {
		t.Errorf("CPU %v, error %v; want %v to %v", usage.CPU, err, before, after)
	}
}

func TestPeakMemoryIsSeenAndReset(t *testing.T) {
	const size = 64 << 20
	region, err := syscall.Mmap(-1, 0, size, syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_POPULATE)
	if err := errors.Join(err, syscall.Munmap(region)); err != nil {
		t.Fatal(err)
	}
	before, beforeErr := UsageOf(os.Getpid())
	resetErr := ResetPeakMemory(os.Getpid())
	after, afterErr := UsageOf(os.Getpid())
	if err := errors.Join(beforeErr, resetErr, afterErr); err != nil || before.PeakMemory-after.PeakMemory < size/2 {
		t.Errorf("peak %d, then %d after the reset; error %v", before.PeakMemory, after.PeakMemory, err)
	}
}
