//go:build !linux

package sandbox

import (
	"testing"

	"github.com/blockd/blockd/internal/testkit/machine"
)

// Run needs Linux.
func Run(t *testing.T, _ []string, _ func(*testing.T)) {
	t.Helper()
	machine.Lacks(t, "a sandbox needs Linux's namespaces")
}
