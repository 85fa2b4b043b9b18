package node_test

import (
	"errors"
	"os"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/blockd/blockd/internal/testkit/machine"
	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/protocol/blockmsg"
)

// inPageCache asks about a file's first page without reading it.
func inPageCache(t *testing.T, file *os.File) bool {
	t.Helper()
	page, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ, unix.MAP_SHARED)
	must(t, err)
	var resident byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&page[0])), 1, uintptr(unsafe.Pointer(&resident)))
	must(t, unix.Munmap(page))
	if errno != 0 {
		t.Fatal(errno)
	}
	return resident&1 != 0
}

func TestColdBlocksAreReadAhead(t *testing.T) {
	n, e := start(t)
	var files []*os.File
	var contents []string
	for mapID := range int64(3) {
		contents = append(contents, string(sparkfiles.Content(uint64(mapID), 64<<10)))
		e.WriteMap(mapID, contents[mapID])
		file, err := os.Open(e.Files.Path(sparkfiles.DataName(0, mapID)))
		must(t, err)
		defer file.Close()
		must(t, file.Sync())
		files = append(files, file)
	}
	if _, err := unix.Preadv2(int(files[0].Fd()), [][]byte{{0}}, 0, unix.RWF_NOWAIT); errors.Is(err, errors.ErrUnsupported) {
		machine.Lacks(t, "the temporary directory's file system does not tell which reads would wait")
	}

	// A fast disk can make a cold block look warm, so one miss proves nothing.
	w, last := dial(t, n.Addr), files[len(files)-1]
	wiretest.Eventually(t, "asking for the first block reads the last", func() bool {
		for _, file := range files {
			must(t, unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
		}
		if inPageCache(t, last) {
			machine.Lacks(t, "the temporary directory's file system keeps its files in memory")
		}
		handle := answer[*blockmsg.StreamHandle](w, openBlocks("shuffle_0_0_0", "shuffle_0_1_0", "shuffle_0_2_0"))
		readAhead := false
		for index, want := range contents {
			w.Send(protocol.ChunkFetchRequest{Chunk: protocol.ChunkID{Stream: handle.StreamID, Index: int32(index)}}, nil)
			if got := w.receive(); got != (reply{text: want}) {
				t.Fatalf("chunk %d is %.40v", index, got)
			}
			for wait := time.Millisecond; index == 0 && !readAhead && wait < time.Second; wait *= 2 {
				time.Sleep(wait)
				readAhead = inPageCache(t, last)
			}
		}
		// The kernel keeps pages that a socket still refers to.
		time.Sleep(50 * time.Millisecond)
		return readAhead
	})
}
