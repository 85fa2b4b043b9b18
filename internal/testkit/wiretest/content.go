package wiretest

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// Content returns size bytes without a period, so that a wrong offset shows.
// They are the same at each call.
func Content(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
}

// File returns an open file of content, which goes with the test.
func File(tb testing.TB, content []byte) *os.File {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "content")
	Must(tb, os.WriteFile(path, content, 0o600))
	file, err := os.Open(path)
	Must(tb, err)
	tb.Cleanup(func() { _ = file.Close() })
	return file
}

// Descriptor is a file that can leave only by sendfile.
type Descriptor struct {
	TB   testing.TB
	File *os.File
}

// ReadAt fails the test.
func (d Descriptor) ReadAt([]byte, int64) (int, error) {
	d.TB.Error("the file was read, where sendfile should have sent it")
	return 0, os.ErrInvalid
}

// Control lends the descriptor.
func (d Descriptor) Control(use func(fd uintptr)) error {
	raw, err := d.File.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(use)
}
