package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

const home = "/home/sandbox"

// makeFiles moves the process into a new root, whose changes go to scratch.
func makeFiles(scratch string, visible []string) error {
	workDir, err := os.Getwd()
	if err != nil {
		return err
	}
	r := &root{path: filepath.Join(scratch, "root"), scratch: scratch}
	r.overlay("/")
	for _, dir := range []string{"/tmp", "/run", home} {
		r.mount(r.newDir(), dir, "", unix.MS_BIND, "")
	}
	// Sorted, so that none hides one beneath it.
	for _, dir := range slices.Sorted(slices.Values(append(visible, workDir))) {
		r.overlay(dir)
	}
	r.mount("proc", "/proc", "proc", 0, "")
	r.mount("/dev", "/dev", "", unix.MS_BIND|unix.MS_REC, "")
	if r.err != nil {
		return r.err
	}
	if err := unix.Chroot(r.path); err != nil {
		return err
	}
	return errors.Join(
		os.Chdir(workDir),
		os.Chmod("/tmp", 0o777|os.ModeSticky),
		os.WriteFile("/etc/hosts", []byte("127.0.0.1 localhost\n"+Address+" "+Host+"\n"), 0o644),
		os.Setenv("HOME", home),
		os.Unsetenv("TMPDIR"),
		os.Unsetenv("GOTMPDIR"),
		os.Unsetenv("XDG_STATE_HOME"),
	)
}

// root is a tree of mounts in the making. After its first error it does nothing.
type root struct {
	path, scratch string
	dirs          int
	err           error
}

func (r *root) newDir() string {
	r.dirs++
	dir := filepath.Join(r.scratch, strconv.Itoa(r.dirs))
	if r.err == nil {
		r.err = os.Mkdir(dir, 0o755)
	}
	return dir
}

func (r *root) overlay(dir string) {
	r.mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", dir, r.newDir(), r.newDir()))
}

func (r *root) mount(source, dir, kind string, flags uintptr, options string) {
	target := filepath.Join(r.path, dir)
	if r.err == nil {
		r.err = os.MkdirAll(target, 0o755)
	}
	if r.err == nil {
		r.err = os.NewSyscallError("mount "+dir, unix.Mount(source, target, kind, flags, options))
	}
}
