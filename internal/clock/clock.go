// Package clock gives monotonic instants that fit in an atomic word.
package clock

import (
	"sync/atomic"
	"time"
)

var origin = time.Now()

// Now is time.Now at half the price: it reads only the monotonic clock. Its
// wall reading drifts when the system's clock is set, so never compare it with
// a file's time.
func Now() time.Time { return origin.Add(time.Since(origin)) }

// Stamp is an instant that goroutines share. The zero value is the start of
// the process.
type Stamp struct{ sinceOrigin atomic.Int64 }

// Touch sets the stamp to now.
func (s *Stamp) Touch() { s.sinceOrigin.Store(int64(time.Since(origin))) }

// Set sets the stamp to t.
func (s *Stamp) Set(t time.Time) { s.sinceOrigin.Store(int64(t.Sub(origin))) }

// Time returns the stamp's instant.
func (s *Stamp) Time() time.Time { return origin.Add(time.Duration(s.sinceOrigin.Load())) }

// Age is the time that has passed since the stamp.
func (s *Stamp) Age() time.Duration {
	return time.Since(origin) - time.Duration(s.sinceOrigin.Load())
}
