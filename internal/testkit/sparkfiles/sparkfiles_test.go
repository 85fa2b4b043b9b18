package sparkfiles_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/internal/testkit/vectors"
)

func newExecutor(t *testing.T) sparkfiles.Executor {
	t.Helper()
	e, err := sparkfiles.New(t.TempDir(), "1", 2)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func wantFile(t *testing.T, path string, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s holds %x, %v, want %x", filepath.Base(path), got, err, want)
	}
}

func TestPathVectors(t *testing.T) {
	for _, v := range vectors.Paths() {
		e := sparkfiles.Executor{Dirs: v.LocalDirs, SubDirs: v.SubDirsPerLocalDir}
		if got := e.Path(v.FileName); got != v.Path {
			t.Errorf("%s: got %s, want %s", v.Name, got, v.Path)
		}
	}
}

func TestChecksumVectors(t *testing.T) {
	e := newExecutor(t)
	for _, v := range vectors.Checksums() {
		if err := e.WriteChecksums(1, 2, v.Algorithm, v.Input, v.Input); err != nil {
			t.Fatal(err)
		}
		wantFile(t, e.Path("shuffle_1_2_0.checksum."+v.Algorithm), slices.Concat(v.Bytes, v.Bytes))
	}
	if err := e.WriteChecksums(1, 2, "crc32"); err == nil {
		t.Error("an unknown algorithm was accepted")
	}
}

func TestWriteMapReplacesAndLeavesNothingElse(t *testing.T) {
	e := newExecutor(t)
	for _, first := range []string{"replaced", "ab"} {
		if err := e.WriteMap(1, 1<<32, []byte(first), nil, []byte("c")); err != nil {
			t.Fatal(err)
		}
	}
	wantFile(t, e.Path("shuffle_1_4294967296_0.data"), []byte("abc"))
	wantFile(t, e.Path("shuffle_1_4294967296_0.index"), []byte{7: 0, 15: 2, 23: 2, 31: 3})
	if files, err := filepath.Glob(filepath.Join(e.Dirs[0], "../blockmgr-1-*/*/*")); err != nil || len(files) != 2 {
		t.Errorf("the files are %v, %v, want two", files, err)
	}
}

func TestContentDependsOnlyOnTheSeed(t *testing.T) {
	b := sparkfiles.Content(1, 13)
	if len(b) != 13 || !bytes.HasPrefix(sparkfiles.Content(1, 100), b) || bytes.Equal(sparkfiles.Content(2, 13), b) {
		t.Errorf("Content(1, 13) = %x", b)
	}
}
