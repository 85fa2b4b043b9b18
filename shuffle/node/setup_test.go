package node_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/protocol/nodepb"
	"github.com/blockd/blockd/shuffle/node"
)

func TestSetupTellsNothingOfWhatIsOutside(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	alias := outside + "/alias"
	must(t, os.Symlink(root, alias))
	must(t, os.Symlink(outside, root+"/out"))
	must(t, os.Mkdir(root+"/in\xff", 0o700))
	must(t, os.WriteFile(root+"/file", nil, 0o600))
	root, err := filepath.EvalSymlinks(root)
	must(t, err)
	n := testnode.Start(t, node.Config{Dirs: []string{alias}, DataDir: root + "/state", Descriptors: 500})
	operator := n.Executor(t, "0").Client.Operator(n.Addr)

	for dir, want := range map[string]nodepb.Verdict_Kind{
		root: nodepb.Verdict_USABLE, root + "/in\xff/": nodepb.Verdict_USABLE, alias + "/in\xff": nodepb.Verdict_USABLE,
		root + "/none": nodepb.Verdict_ABSENT, root + "/file": nodepb.Verdict_ABSENT,
		root + "/state": nodepb.Verdict_IN_DATA_DIR, alias + "/state/none": nodepb.Verdict_IN_DATA_DIR,
		// What is there and what is not get the same answer.
		root + "/out": nodepb.Verdict_ABSENT, root + "/out/none": nodepb.Verdict_ABSENT,
		outside: nodepb.Verdict_OUTSIDE, outside + "/none": nodepb.Verdict_OUTSIDE,
		root + "/..": nodepb.Verdict_OUTSIDE, root + "0": nodepb.Verdict_OUTSIDE, "": nodepb.Verdict_OUTSIDE, "in": nodepb.Verdict_OUTSIDE,
	} {
		setup, err := operator.Setup(t.Context(), dir)
		must(t, err)
		wiretest.Equal(t, dir, setup.GetVerdicts()[0].GetKind(), want)
	}

	setup, err := operator.Setup(t.Context())
	must(t, err)
	if setup.GetDescriptors() != 500 || !slices.Equal(setup.GetListeners(), []string{n.Addr}) || int(setup.GetUid()) != os.Geteuid() {
		t.Errorf("the node says %v", setup)
	}
	_, err = operator.Setup(t.Context(), make([]string, 257)...)
	wiretest.ErrorIs(t, err, call.TooLarge)
}

func TestUnregisterIsLastingAndSparesTheRest(t *testing.T) {
	config := node.Config{Dirs: []string{t.TempDir()}, DataDir: t.TempDir()}
	n := testnode.Start(t, config)
	gone, kept := n.Executor(t, "gone"), n.Executor(t, "kept")
	gone.WriteMap(1, "a")
	for range 2 {
		must(t, gone.Client.Unregister(t.Context(), gone.Executor))
	}
	_, err := os.Stat(gone.Files.Path(dataName))
	must(t, err)

	must(t, n.Close())
	n = testnode.Start(t, config)
	for _, e := range []*testnode.Executor{gone, kept} {
		_, err := e.Client.LocalDirs(t.Context(), n.Addr, e.ID)
		wiretest.Equal(t, e.ID+" is registered", err == nil, e == kept)
	}
}
