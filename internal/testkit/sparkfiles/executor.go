// Package sparkfiles writes files as a Spark executor does, for tests and benchmarks.
// It shares no code with the product, so that each checks the other's idea of the layout.
package sparkfiles

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf16"
)

// An Executor is the directories that a Spark executor registers.
type Executor struct {
	Dirs    []string
	SubDirs int
}

// New makes the directories root/blockmgr-<name>-<i>, for i from 0 to dirs-1.
func New(root, name string, dirs int) (Executor, error) {
	e := Executor{SubDirs: 64}
	for i := range dirs {
		dir := filepath.Join(root, fmt.Sprintf("blockmgr-%s-%d", name, i))
		if err := os.MkdirAll(dir, 0o750); err != nil {
			return Executor{}, err
		}
		e.Dirs = append(e.Dirs, dir)
	}
	return e, nil
}

// Path returns where Spark keeps the named file.
func (e Executor) Path(fileName string) string {
	h := nonNegativeHash(fileName)
	path := fmt.Sprintf("%s/%02x/%s", e.Dirs[h%len(e.Dirs)], h/len(e.Dirs)%e.SubDirs, fileName)
	// Not filepath.Clean: Spark keeps "." and "..".
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
}

// nonNegativeHash is the absolute value of Java's String.hashCode, or 0 if that has none.
func nonNegativeHash(s string) int {
	var h int32
	for _, unit := range utf16.Encode([]rune(s)) {
		h = 31*h + int32(unit)
	}
	if h == math.MinInt32 {
		return 0
	}
	return int(max(h, -h))
}

// WriteMap writes the index and data of a map output, replacing any that exist. It commits
// in Spark's order, so a concurrent reader can find a file missing, or a new index beside old data.
func (e Executor) WriteMap(shuffle int32, mapID int64, partitions ...[]byte) error {
	offsets := make([]int64, len(partitions)+1)
	for i, p := range partitions {
		offsets[i+1] = offsets[i] + int64(len(p))
	}
	data, err := e.stage(DataName(shuffle, mapID), slices.Concat(partitions...))
	if err != nil {
		return err
	}
	index, err := e.stage(IndexName(shuffle, mapID), Index(offsets...))
	if err != nil {
		return err
	}
	if err := index.deleteOldAndRename(); err != nil {
		return err
	}
	return data.deleteOldAndRename()
}

// WriteChecksums writes the checksum file of a map output. The algorithm is ADLER32, CRC32 or CRC32C.
func (e Executor) WriteChecksums(shuffle int32, mapID int64, algorithm string, partitions ...[]byte) error {
	sum, ok := checksums[algorithm]
	if !ok {
		return fmt.Errorf("unknown checksum algorithm %q", algorithm)
	}
	sums := make([]int64, len(partitions))
	for i, p := range partitions {
		sums[i] = int64(sum(p))
	}
	// A checksum file has the format of an index: one i64 after another.
	return e.WriteFile(ChecksumName(shuffle, mapID, algorithm), Index(sums...))
}

// WriteFile puts a file where Spark would, replacing any old one in a single rename.
func (e Executor) WriteFile(fileName string, content []byte) error {
	f, err := e.stage(fileName, content)
	if err != nil {
		return err
	}
	return os.Rename(f.temp, f.path)
}

// A stagedFile is written under a temporary name beside its final one.
type stagedFile struct{ temp, path string }

func (e Executor) stage(fileName string, content []byte) (stagedFile, error) {
	path := e.Path(fileName)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return stagedFile{}, err
	}
	f := stagedFile{temp: path + "." + rand.Text(), path: path}
	return f, os.WriteFile(f.temp, content, 0o640)
}

func (f stagedFile) deleteOldAndRename() error {
	if err := os.Remove(f.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(f.temp, f.path)
}
