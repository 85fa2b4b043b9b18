package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/blockd/blockd/internal/testkit/machine"
)

// scratchVariable tells the second process that it is that, and where its changes go.
const scratchVariable = "SANDBOX_SCRATCH"

// Run runs test in a second process, which has its own network, processes and host name.
// It sees the root file system and the directories in visible, with /tmp, /run and its home
// empty. Its changes to files are its own, and all that it starts ends with it.
//
// That process runs t's function, and its parents', again from their start.
func Run(t *testing.T, visible []string, test func(*testing.T)) {
	t.Helper()
	if scratch := os.Getenv(scratchVariable); scratch != "" {
		if err := errors.Join(makeNetwork(), makeFiles(scratch, visible)); err != nil {
			t.Fatalf("make the sandbox: %v", err)
		}
		test(t)
		return
	}

	onlyThis := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	args := []string{"-test.v", "-test.run=" + onlyThis}
	if deadline, ok := t.Deadline(); ok {
		args = append(args, "-test.timeout="+(time.Until(deadline)*9/10).String())
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", args...)
	cmd.Env = append(os.Environ(), scratchVariable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		Unshareflags: syscall.CLONE_NEWNS, // which also keeps mounts from spreading
		Pdeathsig:    syscall.SIGKILL,
	}
	runtime.LockOSThread() // Pdeathsig watches the thread
	defer runtime.UnlockOSThread()
	output, err := cmd.CombinedOutput()
	if errors.Is(err, syscall.EPERM) {
		machine.Lacks(t, "a sandbox needs root (CAP_SYS_ADMIN): "+err.Error())
	}
	_, _ = t.Output().Write(output)
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+" ") {
		t.Errorf("the test did not pass in its sandbox (%v)", err)
	}
}
