package load

import (
	"slices"
	"testing"
	"time"
)

func TestOnlyRequestsThatAFreezeOverlapsAreLeftOut(t *testing.T) {
	span := func(from, to int64) interval { return interval{time.Unix(0, from), time.Unix(0, to)} }
	requests := []interval{span(0, 9), span(8, 12), span(12, 14), span(5, 30), span(20, 27)}
	if got, want := outside(requests, []interval{span(10, 20)}), []time.Duration{9, 7}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
