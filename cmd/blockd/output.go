package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// writeOutput replaces a regular file, and writes into anything else.
func writeOutput(path string, fill func(*os.File) error) error {
	info, err := os.Stat(path)
	stdout, _ := os.Stdout.Stat() // if that fails, nothing is the same file
	switch {
	case path == "-" || os.SameFile(info, stdout):
		dieOnSignals()
		return fill(os.Stdout)
	case errors.Is(err, fs.ErrNotExist):
		return replaceFile(path, fill)
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a directory: name a file in it", path)
	case info.Mode().IsRegular():
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
		return replaceFile(path, fill)
	}
	dieOnSignals()
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Close())
}

// dieOnSignals is for writes that may block, and leave nothing to clear away.
func dieOnSignals() { signal.Reset(stopSignals...) }

// replaceFile gives a file its name only once it is whole.
func replaceFile(path string, fill func(*os.File) error) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)),
		renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		failure.Op, failure.Path = "create", path // not its temporary name
	}
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // does nothing after success
	if err := fill(file.File); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func copyFrom(content io.Reader) func(*os.File) error {
	return func(file *os.File) error {
		_, err := io.Copy(file, content)
		return err
	}
}
