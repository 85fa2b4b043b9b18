package cli_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/blockd/blockd/internal/testkit/daemon"
	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/shuffle"
)

func numberIn(t *testing.T, text, pattern string) int64 {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("%#q is not in:\n%s", pattern, text)
	}
	n, err := strconv.ParseInt(match[1], 10, 64)
	must(t, err)
	return n
}

// wantSentBySendfile stops the daemon, whose last line has its totals.
func wantSentBySendfile(t *testing.T, process *daemon.Process, size int64) {
	t.Helper()
	must(t, process.Stop())
	sent, copied := numberIn(t, process.Log(), `sendfile_bytes=(\d+)`), numberIn(t, process.Log(), `copied_bytes=(\d+)`)
	if sent != size || copied > 1000 {
		t.Errorf("%d of %d bytes left by sendfile, and %d were copied", sent, size, copied)
	}
}

// peakMemory needs a live process. The figure that wait gives can be its parent's.
func peakMemory(t *testing.T, pid int) int64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(t, err)
	return numberIn(t, string(status), `VmHWM:\s*(\d+) kB`) << 10
}

func TestLargeChunkLeavesBySendfile(t *testing.T) {
	process, e := serve(t, daemon.Options{})
	large := string(sparkfiles.Content(1, 8<<20))
	e.WriteMap(1, "before", large)
	e.Want(shuffle.ShuffleBlock(0, 1, 1), large)
	wantSentBySendfile(t, process, int64(len(large)))
}

func TestHugeBlockArrivesWholeInFlatMemory(t *testing.T) {
	const (
		offset, size, piece int64 = 5, 3 << 30, 1 << 20
		mostMemory                = 96 << 20
	)
	// The block is a hole, but for a label on each piece.
	label := func(at int64) []byte { return fmt.Appendf(nil, "<%012d>", at) }
	process, e := serve(t, daemon.Options{})
	e.WriteMap(1)
	must(t, e.Files.WriteFile(sparkfiles.IndexName(0, 1), sparkfiles.Index(0, offset, offset+size)))
	data, err := os.OpenFile(e.Files.Path(sparkfiles.DataName(0, 1)), os.O_WRONLY, 0)
	must(t, err)
	must(t, data.Truncate(offset+size))
	for at := int64(0); at < size; at += piece {
		_, err := data.WriteAt(label(at), offset+at)
		must(t, err)
	}
	must(t, data.Close())

	cmd := fetch(t, e, "shuffle_0_1_1")
	cmd.Stderr = t.Output()
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	got, want := make([]byte, piece), make([]byte, piece)
	for at := int64(0); at < size; at += piece {
		if at == size-4*piece { // more than a pipe holds, so both still run
			if client, daemon := peakMemory(t, cmd.Process.Pid), peakMemory(t, process.Pid()); max(client, daemon) > mostMemory {
				t.Errorf("fetch has used %d MiB, and serve %d MiB", client>>20, daemon>>20)
			}
		}
		copy(want, label(at))
		if _, err := io.ReadFull(output, got); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("the piece at %d is wrong: %v", at, err)
		}
	}
	if extra, _ := output.Read(got); extra > 0 {
		t.Fatalf("%d bytes follow the block", extra)
	}
	must(t, cmd.Wait())
	wantSentBySendfile(t, process, size)
}
