//go:build faults && linux

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// status reads a number from the daemon's /proc/PID/status.
func (r *rig) status(field string) (value int) {
	r.t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.Pid()))
	must(r.t, err)
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	_, err = fmt.Sscan(rest, &value)
	must(r.t, err)
	return value
}

func (r *rig) resident() int { return r.status("VmRSS") << 10 }

// checkPeak bounds the most memory that the daemon ever had resident.
func (r *rig) checkPeak(bound int) {
	r.t.Helper()
	peak := r.status("VmHWM") << 10
	r.t.Logf("peak resident memory: %d MiB, of %d allowed", peak/mib, bound/mib)
	if peak > bound {
		r.t.Error("that is too much")
	}
}

// openFiles returns what the descriptors of a process lead to.
func openFiles(t *testing.T, pid int) (targets []string) {
	t.Helper()
	dir := fmt.Sprintf("/proc/%d/fd", pid)
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		if target, err := os.Readlink(filepath.Join(dir, entry.Name())); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

// descriptors counts those of the daemon whose target has part in its name.
func (r *rig) descriptors(part string) (count int) {
	r.t.Helper()
	for _, target := range openFiles(r.t, r.Pid()) {
		if strings.Contains(target, part) {
			count++
		}
	}
	return count
}
