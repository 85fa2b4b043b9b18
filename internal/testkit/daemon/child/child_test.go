package child_test

import (
	"context"
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/blockd/blockd/internal/testkit/daemon/child"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ready = regexp.MustCompile(`ready (\w+)\n`)

func start(t *testing.T, script string) (context.Context, *child.Process) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	p, err := child.Start(exec.CommandContext(ctx, "sh", "-c", script))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return ctx, p
}

func TestAwaitJoinsWritesFromBothStreams(t *testing.T) {
	ctx, p := start(t, `printf 'ready a'; sleep 0.05; echo b >&2`)
	if got, err := p.Await(ctx, ready); got != "ab" || err != nil {
		t.Errorf("Await = %q, %v; want ab", got, err)
	}
}

func TestAwaitExplainsAnEarlyExit(t *testing.T) {
	ctx, p := start(t, `echo port taken; exit 3`)
	_, err := p.Await(ctx, ready)
	if err == nil || !strings.Contains(err.Error(), "port taken") || !strings.Contains(err.Error(), "exit status 3") {
		t.Errorf("Await = %v; want the output and the exit status", err)
	}
}

func TestStopReturnsTheExitStatus(t *testing.T) {
	ctx, p := start(t, `trap 'exit 7' TERM; echo ready now; while sleep 0.01; do :; done`)
	if _, err := p.Await(ctx, ready); err != nil {
		t.Fatal(err)
	}
	err := p.Stop()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 7 {
		t.Errorf("Stop = %v; want exit status 7", err)
	}
}
