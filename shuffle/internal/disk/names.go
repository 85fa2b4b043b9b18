package disk

import (
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// WalkNames is a quicker [Dir.Walk], which looks at no file. It calls visit with each
// path below the directory, until that fails.
func (d Dir) WalkNames(caller Caller, visit func(relative string) error) error {
	subDirs, err := d.subdirectories(caller)
	for _, sub := range subDirs {
		names, err := sub.names(caller)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, name := range names {
			if err := visit(filepath.Base(sub.Path) + "/" + name); err != nil {
				return err
			}
		}
	}
	return err
}

func (d Dir) subdirectories(caller Caller) (subDirs []Dir, _ error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	for entries, err := range d.list(caller, "", unix.S_IFDIR) {
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if sub, err := d.child(entry.Relative); err == nil {
				subDirs = append(subDirs, sub)
			}
		}
	}
	return subDirs, nil
}
