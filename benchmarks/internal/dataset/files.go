package dataset

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
)

// Files are open data files, by map id.
type Files []*os.File

// OpenFiles opens every data file of the set.
func (s Set) OpenFiles() (Files, error) {
	files := make(Files, 0, s.Maps())
	err := s.eachMap(func(executor sparkfiles.Executor, mapID int64) error {
		file, err := os.Open(executor.Path(sparkfiles.DataName(ShuffleID, mapID)))
		if err == nil {
			files = append(files, file)
		}
		return err
	})
	if err != nil {
		files.Close()
		return nil, err
	}
	return files, nil
}

// Close closes them all.
func (f Files) Close() {
	for _, file := range f {
		_ = file.Close()
	}
}

// Evict drops the files from the page cache.
func (f Files) Evict() error {
	for _, file := range f {
		if err := unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED); err != nil {
			return &os.PathError{Op: "fadvise", Path: file.Name(), Err: err}
		}
	}
	return nil
}

// Warm brings the whole set into the page cache.
func (s Set) Warm() error {
	return s.eachMap(func(executor sparkfiles.Executor, mapID int64) error {
		return errors.Join(
			readThrough(executor.Path(sparkfiles.IndexName(ShuffleID, mapID))),
			readThrough(executor.Path(sparkfiles.DataName(ShuffleID, mapID))),
		)
	})
}

func readThrough(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, file)
	return errors.Join(err, file.Close())
}
