package node_test

import (
	"os"
	"testing"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/protocol/blockmsg"
)

func removeBlocks(names ...string) blockmsg.Message {
	return &blockmsg.RemoveBlocks{AppID: testnode.App, ExecID: "0", BlockIDs: names}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestRemoveCountsFilesAndTakesChecksumsAlong(t *testing.T) {
	n, e := start(t)
	for mapID := range int64(2) {
		e.WriteMap(mapID, "a")
		e.Want(block(mapID, 0), "a")
		for algorithm := range algorithms {
			must(t, e.Files.WriteChecksums(0, mapID, algorithm, []byte("a")))
		}
	}
	must(t, e.Files.WriteFile("rdd_0_0", nil))

	w := dial(t, n.Addr)
	for _, want := range []int32{3, 0} {
		request := removeBlocks(dataName, "rdd_0_0", indexName, indexName, "rdd_9_9")
		if got := answer[*blockmsg.BlocksRemoved](w, request).NumRemovedBlocks; got != want {
			t.Errorf("%d files were removed, want %d", got, want)
		}
	}
	e.WantFailure(block(1, 0), "no such file")
	e.Want(block(0, 0), "a")
	for algorithm := range algorithms {
		if exists(e.Files.Path(sparkfiles.ChecksumName(0, 1, algorithm))) || !exists(e.Files.Path(sparkfiles.ChecksumName(0, 0, algorithm))) {
			t.Errorf("the wrong %s files are left", algorithm)
		}
	}
}

func TestRemovingOnlyTheIndexEndsAnOutput(t *testing.T) {
	afterCaching(t, func(t *testing.T, e *testnode.Executor) {
		w := dial(t, e.Addr)
		answer[*blockmsg.BlocksRemoved](w, removeBlocks(indexName))
		e.WantFailure(block(1, 1), "no such file")
	})
}

func TestRemoveTakesOnlyBlockFiles(t *testing.T) {
	n, e := start(t)
	e.WriteMap(1, "a")
	must(t, e.Files.WriteFile("notes.txt", nil))
	w := dial(t, n.Addr)
	for _, name := range []string{"notes.txt", "", "..", "../../" + dataName, e.Files.Path(dataName), "shuffle_0_01_0.data"} {
		w.wantFailure(w.call(removeBlocks(dataName, name)), "not the name of a block file")
	}
	if !exists(e.Files.Path("notes.txt")) || !exists(e.Files.Path(dataName)) {
		t.Error("a refused request deleted a file")
	}
}

func TestRemoveGoesOnPastAFileThatWillNotGo(t *testing.T) {
	n, e := start(t)
	e.WriteMap(1, "a")
	must(t, os.MkdirAll(e.Files.Path("rdd_0_0"), 0o700))
	w := dial(t, n.Addr)
	w.wantFailure(w.call(removeBlocks("rdd_0_0", dataName)), "rdd_0_0")
	if exists(e.Files.Path(dataName)) || !exists(e.Files.Path("rdd_0_0")) {
		t.Error("want the file gone and the directory kept")
	}
}
