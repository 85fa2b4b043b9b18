package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/protocol/blockmsg"
	"github.com/blockd/blockd/shuffle/node"
)

// realTempDir has no link in its path, so that errors name it as it is spelt.
func realTempDir(t *testing.T) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return dir
}

// relocate moves a file or directory, and leaves a link to it behind.
func relocate(t *testing.T, from, to string) {
	t.Helper()
	must(t, os.Rename(from, to))
	must(t, os.Symlink(to, from))
}

// levels are the places where a link can stand on the way to a file.
var levels = map[string]func(file string) string{
	"file":         func(file string) string { return file },
	"subdirectory": filepath.Dir,
	"directory":    func(file string) string { return filepath.Dir(filepath.Dir(file)) },
}

func TestDirectoriesOutsideAreRefused(t *testing.T) {
	top := realTempDir(t)
	root := filepath.Join(top, "root")
	must(t, os.Mkdir(root, 0o700))
	n := testnode.Start(t, node.Config{Dirs: []string{root}, DataDir: root + "/state"})
	w := dial(t, n.Addr)
	allow := func(dir string) string { return fmt.Sprintf("--dir %q", dir) }
	for dir, want := range map[string]string{
		top + "/other/a":         allow(top + "/other"),
		root:                     allow(top),
		root + "/":               allow(top),
		root + "/a/..":           allow(top),
		root + "/../other/a":     allow(top + "/other"),
		root + "-sibling/a":      allow(root + "-sibling"),
		root + "/state":          "--data-dir",
		root + "/a/../state/b":   "--data-dir",
		"relative":               "not an absolute path",
		"":                       "not an absolute path",
		root + "/a\x00/../../..": "not an absolute path",
	} {
		w.wantFailure(w.call(&blockmsg.RegisterExecutor{
			AppID: testnode.App, ExecID: "0", LocalDirs: []string{root + "/fine", dir}, SubDirsPerLocalDir: 64,
		}), want)
	}
	if got := n.Status().Executors; got != 0 {
		t.Errorf("%d executors were registered", got)
	}
}

func TestLinksThatLeadOutAreRefused(t *testing.T) {
	for level, linkOf := range levels {
		for _, file := range []string{dataName, indexName} {
			for _, flag := range []string{"--dir", "--data-dir"} {
				t.Run(level+"/"+file+"/"+flag, func(t *testing.T) {
					root, outside := t.TempDir(), t.TempDir()
					n := testnode.Start(t, node.Config{Dirs: []string{root}, DataDir: root + "/state"})
					if flag == "--data-dir" {
						outside = root + "/state"
					}
					e := n.Executor(t, "0")
					e.WriteMap(1, "secret")
					link := linkOf(e.Files.Path(file))
					target := filepath.Join(outside, filepath.Base(link))
					relocate(t, link, target)

					e.WantFailure(block(1, 0), flag)
					dial(t, n.Addr).call(removeBlocks(file))
					if !exists(target + strings.TrimPrefix(e.Files.Path(file), link)) {
						t.Error("the file outside was deleted")
					}
				})
			}
		}
	}
}

func TestLinksThatStayInsideAreFollowed(t *testing.T) {
	for level, linkOf := range levels {
		t.Run(level, func(t *testing.T) {
			otherDisk := t.TempDir()
			e := testnode.Start(t, node.Config{Dirs: []string{t.TempDir(), otherDisk}}).Executor(t, "0")
			e.WriteMap(1, "old")
			link := linkOf(e.Files.Path(dataName))
			relocate(t, link, filepath.Join(otherDisk, filepath.Base(link)))
			e.Want(block(1, 0), "old")

			// Replacing a link leaves its target as it was.
			must(t, os.Remove(link))
			e.WriteMap(1, "new")
			e.Want(block(1, 0), "new")
		})
	}
}

func TestLinksMustEndAtABlockFile(t *testing.T) {
	n, e := start(t)
	e.WriteMap(1, "secret")
	path, target := e.Files.Path(dataName), filepath.Join(n.Root, "id_rsa")
	relocate(t, path, target)
	e.WantFailure(block(1, 0), "not a block file")

	must(t, os.Remove(target))
	e.WantFailure(block(1, 0), "leads nowhere")
	must(t, os.Symlink(path, target))
	e.WantFailure(block(1, 0), "leads nowhere")
}

func TestRegisteredLinkThatLeadsOutServesNothing(t *testing.T) {
	n, e := start(t)
	outside := t.TempDir()
	must(t, os.Mkdir(outside+"/deep", 0o700))
	must(t, os.Symlink(outside+"/deep", n.Root+"/link"))
	// Tidied as text, the second would stay inside.
	for _, dir := range []string{n.Root + "/link/a", n.Root + "/link/../a"} {
		must(t, os.MkdirAll(dir, 0o700))
		e.Files.Dirs = []string{dir}
		must(t, os.Mkdir(dir+"/00", 0o700))
		e.Files.SubDirs = 1
		e.WriteMap(1, "secret")
		// If the disk is slow to answer, the link is judged at the fetch instead.
		if err := e.Register(); err == nil {
			e.WantFailure(block(1, 0), "")
		} else if !strings.Contains(err.Error(), "--dir") {
			t.Errorf("%s: %v", dir, err)
		}
	}
}

func TestConfiguredDirectoryMayBeALink(t *testing.T) {
	disk, alias := t.TempDir(), filepath.Join(t.TempDir(), "alias")
	must(t, os.Symlink(disk, alias))
	n := testnode.Start(t, node.Config{Dirs: []string{alias}})
	for id, root := range map[string]string{"by-alias": alias, "by-target": disk} {
		e := testnode.NewExecutor(t, n.Addr, root, id)
		e.WriteMap(1, id)
		e.Want(block(1, 0), id)
	}
}

func TestDataDirInsideAnExecutorsDirectoryIsNotServed(t *testing.T) {
	root := t.TempDir()
	n := testnode.Start(t, node.Config{Dirs: []string{root}, DataDir: root + "/a/00"})
	e := n.Executor(t, "0")
	e.Files.Dirs, e.Files.SubDirs = []string{root + "/a"}, 1
	must(t, e.Register())
	e.WriteMap(1, "secret")
	e.WantFailure(block(1, 0), "--data-dir")
	w := dial(t, n.Addr)
	w.wantFailure(w.call(removeBlocks(dataName)), "--data-dir")
}
