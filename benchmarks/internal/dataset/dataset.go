// Package dataset writes the shuffle files that the servers serve, and knows every byte in them.
package dataset

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
)

// ShuffleID is the one shuffle of every set.
const ShuffleID = 0

// patternFile is written last, so it also marks a set as complete.
const patternFile = "pattern"

// Shape describes one application's shuffle. Map ids count on from one executor to the next.
type Shape struct {
	Executors       int
	MapsPerExecutor int
	Reduces         int
	Stride          int // only every Stride'th partition holds a block and the others are empty, to spare the disk
	BlockSize       int
}

// Maps counts the maps of all executors.
func (s Shape) Maps() int { return s.Executors * s.MapsPerExecutor }

// BlocksPerMap counts the partitions that are not empty.
func (s Shape) BlocksPerMap() int { return s.Reduces / s.Stride }

// Offset is where a block starts in its data file.
func (s Shape) Offset(reduce int32) int64 { return int64(int(reduce)/s.Stride) * int64(s.BlockSize) }

// Set is a Shape on disk.
type Set struct {
	Shape
	App      string // each shape is an application of its own
	Dir      string
	FirstKey Key
}

// Open returns the set of this shape beneath root, and writes it unless an earlier run has.
func Open(ctx context.Context, root string, shape Shape, writing func()) (Set, error) {
	const keysPerSet = 1 << 28
	app := fmt.Sprintf("app-%de-%dm-%dr-%ds-%db", shape.Executors, shape.MapsPerExecutor, shape.Reduces, shape.Stride, shape.BlockSize)
	s := Set{Shape: shape, App: app, Dir: filepath.Join(root, app), FirstKey: Key(crc32.ChecksumIEEE([]byte(app))) * keysPerSet}
	marker := filepath.Join(s.Dir, patternFile)
	if found, err := os.ReadFile(marker); err == nil && bytes.Equal(found, pattern) {
		return s, nil
	}
	writing()
	if err := s.write(ctx); err != nil {
		return Set{}, fmt.Errorf("write %s: %w", s.Dir, err)
	}
	return s, os.WriteFile(marker, pattern, 0o600)
}

// Key gives the content of a block.
func (s Set) Key(mapID int64, reduce int32) Key {
	return s.FirstKey + Key(mapID)*Key(s.Reduces) + Key(reduce)
}

// Executor returns the directories of executor i.
func (s Set) Executor(i int) (sparkfiles.Executor, error) {
	return sparkfiles.New(s.Dir, strconv.Itoa(i), 1)
}

func (s Set) write(ctx context.Context) error {
	if err := os.RemoveAll(s.Dir); err != nil {
		return err
	}
	partitions := make([][]byte, s.Reduces)
	err := s.eachMap(func(executor sparkfiles.Executor, mapID int64) error {
		for r := 0; r < s.Reduces; r += s.Stride {
			partitions[r] = s.Key(mapID, int32(r)).Append(partitions[r][:0], s.BlockSize)
		}
		return errors.Join(ctx.Err(), executor.WriteMap(ShuffleID, mapID, partitions...))
	})
	if err != nil {
		return err
	}
	return s.Sync()
}

// Sync writes back the whole file system of the set. Dirty pages cannot be evicted, and would disturb later rounds.
func (s Set) Sync() error {
	dir, err := os.Open(s.Dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(dir.Fd())), dir.Close())
}

func (s Set) eachMap(visit func(executor sparkfiles.Executor, mapID int64) error) error {
	for i := range s.Executors {
		executor, err := s.Executor(i)
		if err != nil {
			return err
		}
		for m := range s.MapsPerExecutor {
			if err := visit(executor, int64(i*s.MapsPerExecutor+m)); err != nil {
				return err
			}
		}
	}
	return nil
}
