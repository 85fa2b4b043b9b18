package load

import (
	"context"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

type interval struct{ from, to time.Time }

// watchFreezes returns the times when the whole machine stood still, as a virtual one does when its host enforces a
// CPU quota. No process can delay a real-time thread, so its late wake-ups are not a server's doing. Without the
// privilege for one, it finds none.
func watchFreezes(ctx context.Context) (freezes []interval) {
	const nap, late = time.Millisecond, 3 * time.Millisecond
	runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
	if unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1}, 0) != nil {
		return nil
	}
	for before := time.Now(); ctx.Err() == nil; {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(nap))), nil)
		after := time.Now()
		if after.Sub(before) > nap+late {
			freezes = append(freezes, interval{before, after})
		}
		before = after
	}
	return freezes
}

// outside returns the lengths of the requests that no freeze overlaps.
func outside(requests, freezes []interval) (lengths []time.Duration) {
	for _, r := range requests {
		if !slices.ContainsFunc(freezes, func(f interval) bool { return f.from.Before(r.to) && r.from.Before(f.to) }) {
			lengths = append(lengths, r.to.Sub(r.from))
		}
	}
	return lengths
}
