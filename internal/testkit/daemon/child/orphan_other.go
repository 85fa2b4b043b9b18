//go:build !linux

package child

import "os/exec"

// dieWithParent needs Linux's parent-death signal.
func dieWithParent(*exec.Cmd) {}
