package shuffle_test

import (
	"reflect"
	"testing"

	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/shuffle"
	"github.com/blockd/blockd/shuffle/node"
)

func TestLocalDirs(t *testing.T) {
	n := testnode.Start(t, node.Config{})
	first, second := n.Executor(t, "0"), n.Executor(t, "1")
	second.Files.Dirs = second.Files.Dirs[1:]
	must(t, second.Register())
	got, err := first.Client.LocalDirs(t.Context(), n.Addr, "1", "0")
	if want := map[string][]string{"0": first.Files.Dirs, "1": second.Files.Dirs}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestRemoveTakesWholeOutputs(t *testing.T) {
	e := start(t)
	for mapID := range int64(3) {
		e.WriteMap(mapID, "a", "b")
	}
	must(t, e.Files.WriteFile("rdd_0_0", nil))
	files, err := e.Client.Remove(t.Context(), e.Executor,
		shuffle.ShuffleBlock(0, 0, 0), shuffle.BatchBlock(0, 1, 0, 1), shuffle.RDDBlock(0, 0))
	if err != nil || files != 5 {
		t.Errorf("removed %d files, %v", files, err)
	}
	e.WantFailure(shuffle.ShuffleBlock(0, 0, 1), "no such file")
	e.Want(shuffle.ShuffleBlock(0, 2, 1), "b")
}

func TestSenselessCallsFail(t *testing.T) {
	e := start(t)
	e.WriteMap(0, "a")
	if err := e.Client.Register(t.Context(), e.Executor, e.Files.Dirs, 0); err == nil {
		t.Error("registered with no subdirectories")
	}
	if _, err := e.Client.Remove(t.Context(), e.Executor, shuffle.BlockID{}); err == nil {
		t.Error("removed a block of no kind")
	}
	if _, err := e.Client.Diagnose(t.Context(), e.Executor, shuffle.BatchBlock(0, 0, 0, 1), "CRC32", 0); err == nil {
		t.Error("diagnosed a batch")
	}
}
