package wiretest

import (
	"context"
	"testing"
	"time"
)

// Patience bounds every wait. Only a failing test uses it up.
const Patience = 30 * time.Second

// Context ends with the test, or when patience runs out.
func Context(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), Patience)
	tb.Cleanup(cancel)
	return ctx
}

// Await receives from ch.
func Await[T any](tb testing.TB, ch <-chan T) (value T) {
	tb.Helper()
	select {
	case value = <-ch:
	case <-time.After(Patience):
		tb.Fatal("waited in vain")
	}
	return value
}

// Eventually waits until holds is true.
func Eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited in vain until %s", what)
		}
	}
}
