package node_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/protocol/blockmsg"
)

func TestLocalDirsComeBackAsRegisteredAndOnce(t *testing.T) {
	n, e := start(t)
	w := dial(t, n.Addr)
	untidy := []string{n.Root + "//b/", n.Root + "/./a"}
	registration := &blockmsg.RegisterExecutor{AppID: testnode.App, ExecID: "1", LocalDirs: untidy, SubDirsPerLocalDir: 1}
	if got := w.call(registration); got != (reply{}) {
		t.Fatalf("the registration got %+v, want an empty success", got)
	}
	got := answer[*blockmsg.LocalDirsForExecutors](w,
		&blockmsg.GetLocalDirsForExecutors{AppID: testnode.App, ExecIDs: []string{"1", "0", "1"}})
	want := &blockmsg.LocalDirsForExecutors{
		ExecIDs: []string{"1", "0"}, NumLocalDirsByExec: []int32{2, 2}, AllLocalDirs: slices.Concat(untidy, e.Files.Dirs),
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestRegisteringAgainLeavesNothingCached(t *testing.T) {
	n, e := start(t)
	e.WriteMap(1, "old")
	e.Want(block(1, 0), "old")

	files, err := sparkfiles.New(n.Root, "moved", 3)
	must(t, err)
	e.Files, e.Files.SubDirs = files, 300
	e.WriteMap(1, "new")
	must(t, e.Register())
	e.Want(block(1, 0), "new")
	if got := n.Status().Executors; got != 1 {
		t.Errorf("there are %d executors", got)
	}
}
