package disk

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Remove deletes a file below the directory, and reports whether it was there.
// Of a link, it deletes the link.
func (d Dir) Remove(caller Caller, relative string) (bool, error) {
	parent, err := d.child(filepath.Dir(relative))
	if err == nil {
		err = parent.inside(caller, func(fd int) error { return unix.Unlinkat(fd, filepath.Base(relative), 0) })
	}
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, describe(relative, err)
}

// inside opens the directory for one call.
func (d Dir) inside(caller Caller, use func(fd int) error) error {
	attempt := func(d Dir) error {
		seat, err := d.disk.work.enter(caller)
		if err != nil {
			return err
		}
		defer d.disk.work.leave(seat)
		fd, err := openNoLinks(d.Path, unix.O_RDONLY|unix.O_DIRECTORY)
		if err != nil {
			return d.disk.note(err)
		}
		defer unix.Close(fd)
		return d.disk.note(use(fd))
	}
	err := attempt(d)
	if errors.Is(err, unix.ELOOP) {
		if d, err = d.followLinks(caller); err == nil {
			err = attempt(d)
		}
	}
	return err
}

// Entry is a file in one of an executor's subdirectories.
type Entry struct {
	// Relative is its path below the executor's directory.
	Relative string
	Changed  time.Time
	Size     int64
}

// Walk calls visit with the files of each subdirectory, a few at a time, until that returns false.
func (d Dir) Walk(caller Caller, visit func([]Entry) bool) error {
	if err := d.check(); err != nil {
		return err
	}
	for subDirs, err := range d.list(caller, "", unix.S_IFDIR) {
		if err != nil {
			return err
		}
		for _, sub := range subDirs {
			child, err := d.child(sub.Relative)
			if err != nil {
				return err
			}
			for files, err := range child.list(caller, sub.Relative+"/", unix.S_IFREG) {
				if err != nil || !visit(files) {
					return err
				}
			}
		}
	}
	return nil
}

// list takes a directory that does not exist for an empty one. It gives up its thread between
// batches, since a large directory that is not cached would otherwise pass for a hung disk.
func (d Dir) list(caller Caller, prefix string, kind uint32) iter.Seq2[[]Entry, error] {
	const batchSize = 256
	return func(yield func([]Entry, error) bool) {
		names, err := d.names(caller)
		for batch := range slices.Chunk(names, batchSize) {
			var entries []Entry
			err = d.inside(caller, func(fd int) error {
				for _, name := range batch {
					var stat unix.Stat_t
					err := unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
					if err == nil && uint32(stat.Mode)&unix.S_IFMT == kind { //nolint:unconvert // Mode is narrower on macOS
						entries = append(entries, Entry{prefix + name, time.Unix(0, stat.Ctim.Nano()), stat.Size})
					}
				}
				return nil
			})
			if err != nil || !yield(entries, nil) {
				break
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			yield(nil, err)
		}
	}
}

func (d Dir) names(caller Caller) (names []string, err error) {
	err = d.inside(caller, func(fd int) error {
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		dir := os.NewFile(uintptr(own), d.Path)
		defer dir.Close()
		names, err = dir.Readdirnames(0)
		return err
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}

// Volume identifies the file system that a directory was seen on. It tells a
// directory that was deleted from one whose disk is not mounted.
type Volume struct {
	Device, RootInode uint64
}

// Look reports whether the directory exists, and the volume on which it, or else
// its nearest ancestor, lies. It fails rather than guess, on a disk that is
// unhealthy too.
func (d Dir) Look(caller Caller) (exists bool, volume Volume, err error) {
	if err := d.check(); err != nil {
		return false, volume, err
	}
	if problem := d.disk.health.problem.Load(); problem != nil {
		return false, volume, errors.New(*problem)
	}
	seat, err := d.disk.work.enter(caller)
	if err != nil {
		return false, volume, err
	}
	defer d.disk.work.leave(seat)
	return d.look()
}

func (d Dir) look() (exists bool, volume Volume, err error) {
	var root, nearest unix.Stat_t
	if err := unix.Stat(d.disk.root, &root); err != nil {
		return false, volume, d.disk.note(err)
	}
	for path := d.Path; ; path = filepath.Dir(path) {
		err := unix.Stat(path, &nearest)
		if err == nil {
			return path == d.Path, Volume{uint64(nearest.Dev), root.Ino}, nil //nolint:unconvert // Dev is signed on macOS
		}
		if !errors.Is(err, fs.ErrNotExist) || path == d.disk.root {
			return false, volume, d.disk.note(err)
		}
	}
}

// Root is the configured directory that d lies beneath, or "".
func (d Dir) Root() string {
	if d.disk == nil {
		return ""
	}
	return d.disk.root
}
