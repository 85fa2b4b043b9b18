//go:build faults && linux

// Package faults puts the real binary through restarts, floods and bad disks.
// It mounts file systems, so it needs root and /dev/fuse.
//
// Tests that load the machine run one at a time, and those that wait run
// together afterwards. None asserts a speed.
package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/blockd/blockd/internal/testkit/daemon"
)

// binaryVariable carries the daemon's path to the process that runs the tests.
const binaryVariable = "FAULTS_BINARY"

var binary = os.Getenv(binaryVariable)

func TestMain(m *testing.M) {
	if binary != "" {
		_ = flag.Set("test.parallel", "32") // parallel tests wait, and need no core each
		goleak.VerifyTestMain(m)
	}
	if err := runInMountNamespace(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runInMountNamespace runs the tests where no mount can outlive them, even if they crash.
func runInMountNamespace() error {
	dir, err := os.MkdirTemp("", "blockd-faults-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	built, err := daemon.Build(context.Background(), dir)
	if err != nil {
		return err
	}
	runtime.LockOSThread() // Pdeathsig watches the thread
	tests := exec.Command("/proc/self/exe", os.Args[1:]...)
	tests.Env = append(os.Environ(), binaryVariable+"="+built, "TMPDIR="+dir)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if err = tests.Run(); errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("these tests mount file systems, so run them as root (CAP_SYS_ADMIN): %w", err)
	}
	return err
}
