package server

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// workshop runs tenants' connections in fake time, each working one slice after another.
type workshop struct {
	*scheduler
	ctx     context.Context
	workers sync.WaitGroup
}

type crew struct{ worked atomic.Int64 }

func openWorkshop(t *testing.T, processors int) *workshop {
	ctx, stop := context.WithCancel(t.Context())
	w := &workshop{scheduler: newScheduler(), ctx: ctx}
	w.processors = processors
	t.Cleanup(func() {
		stop()
		w.workers.Wait()
		if len(w.running)+len(w.waiting) > 0 {
			t.Errorf("%d shifts still run and %d tenants wait", len(w.running), len(w.waiting))
		}
	})
	return w
}

func (w *workshop) hire(name string, connections int, work, rest time.Duration) *crew {
	c := new(crew)
	for range connections {
		w.workers.Go(func() {
			var sh shift
			for w.ctx.Err() == nil {
				w.begin(w.ctx, &sh, name)
				time.Sleep(work)
				c.worked.Add(1)
				w.end(&sh)
				time.Sleep(rest)
			}
		})
	}
	return c
}

// measure returns how many processors each crew keeps busy, once the scheduler has judged them.
func measure(work time.Duration, crews ...*crew) (processors []float64) {
	const length = 4 * judgePeriod
	time.Sleep(3 * judgePeriod)
	for _, c := range crews {
		c.worked.Store(0)
	}
	time.Sleep(length)
	for _, c := range crews {
		processors = append(processors, float64(c.worked.Load())*float64(work)/float64(length))
	}
	return processors
}

func wantNear(t *testing.T, what string, got, want float64) {
	t.Helper()
	if got < want*0.95 || got > want*1.05 {
		t.Errorf("%s: got %.2f, want %.2f", what, got, want)
	}
}

func TestLoneTenantIsNeverHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := openWorkshop(t, 2)
		wantNear(t, "processors", measure(slice, w.hire("only", 10, slice, 0))[0], 10)
	})
}

func TestHeavyTenantsShareEquallyWhateverTheirConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := openWorkshop(t, 4)
		got := measure(slice, w.hire("few", 5, slice, 0), w.hire("many", 50, slice, 0))
		wantNear(t, "the processors of the tenant with few connections", got[0], 2)
		wantNear(t, "those of the one with many", got[1], 2)
	})
}

func TestLightTenantHasAProcessorAndNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := openWorkshop(t, 4)
		got := measure(slice, w.hire("heavy", 20, slice, 0), w.hire("light", 1, slice, 3*slice))
		wantNear(t, "the heavy tenant's processors", got[0], 3)
		wantNear(t, "the light tenant's", got[1], 0.25)
	})
}

func TestTenantThatHasGoneIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := openWorkshop(t, 2)
		var visit shift
		w.begin(w.ctx, &visit, "visitor")
		w.end(&visit)
		heavy := w.hire("heavy", 4, 4*slice, 0)
		wantNear(t, "processors just after the visit", measure(4*slice, heavy)[0], 1)
		time.Sleep(forgetAfter)
		wantNear(t, "processors later", measure(4*slice, heavy)[0], 4)
	})
}

func TestStuckConnectionsDoNotKeepTheirProcessors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := openWorkshop(t, 2)
		w.hire("stuck", 8, 3*judgePeriod, 0)
		if got := measure(slice, w.hire("busy", 8, slice, 0))[0]; got < 1.5 {
			t.Errorf("the busy tenant had %.2f of 2 processors", got)
		}
	})
}
