// Package machine is for tests that need something which not every machine has.
package machine

import (
	"os"
	"testing"
)

// Lacks skips the test, for the reason given. In CI it fails it, since there
// every test must run.
func Lacks(tb testing.TB, reason string) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatal(reason)
	}
	tb.Skip(reason)
}
