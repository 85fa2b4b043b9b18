package cli_test

import (
	"bytes"
	"io"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/blockd/blockd/internal/testkit/daemon"
	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/shuffle"
)

// midTransfer runs a test while the daemon is sending more than sockets can hold.
func midTransfer(t *testing.T, stopTimeout string, test func(process *daemon.Process, block io.Reader, want []byte)) {
	process, e := serve(t, daemon.Options{Args: []string{"--stop-timeout", stopTimeout}})
	want := bytes.Repeat(sparkfiles.Content(1, 1<<20+1), 48)
	must(t, e.Files.WriteFile("rdd_0_0", want))
	for block, err := range e.Client.Fetch(t.Context(), shuffle.Request{Executor: e.Executor, Blocks: []shuffle.BlockID{shuffle.RDDBlock(0, 0)}}) {
		must(t, err)
		test(process, block, want)
	}
}

func TestSIGTERMLetsATransferFinish(t *testing.T) {
	midTransfer(t, "1m", func(process *daemon.Process, block io.Reader, want []byte) {
		must(t, syscall.Kill(process.Pid(), syscall.SIGTERM))
		_, err := process.Await(wiretest.Context(t), regexp.MustCompile(`msg=(stopping)`))
		must(t, err)
		got := make([]byte, len(want))
		_, err = io.ReadFull(block, got)
		must(t, err)
		wiretest.SameBytes(t, got, want)
		must(t, process.Wait(wiretest.Context(t)))
		if log := process.Log(); !strings.Contains(log, "msg=stopped") || strings.Contains(log, "WARN") {
			t.Errorf("the log is:\n%s", log)
		}
	})
}

func TestSIGTERMDoesNotWaitForAStalledPeer(t *testing.T) {
	midTransfer(t, "50ms", func(process *daemon.Process, _ io.Reader, _ []byte) {
		must(t, process.Stop())
		if log := process.Log(); !strings.Contains(log, "replies in flight") {
			t.Errorf("the log is:\n%s", log)
		}
	})
}
