package executors

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	fileName      = "registrations.db"
	formatVersion = 1
)

var (
	metaBucket      = []byte("meta")
	formatKey       = []byte("format")
	executorsBucket = []byte("executors")

	errNewerFormat = errors.New("was written by a newer blockd")
)

// store is the database. The sequence number of its executors bucket counts the
// records, so that a page that went missing is noticed.
type store struct{ db *bbolt.DB }

func openStore(dataDir string) (*store, []record, error) {
	path := filepath.Join(dataDir, fileName)
	if err := createIfMissing(path); err != nil {
		return nil, nil, explain(path, err)
	}
	if err := verify(path); err != nil {
		return nil, nil, explain(path, err)
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockPatience})
	if err != nil {
		return nil, nil, explain(path, err)
	}
	// Read again, since another daemon may have come and gone between the two locks.
	var records []record
	err = db.View(func(tx *bbolt.Tx) (err error) {
		records, err = readAll(tx)
		return err
	})
	if err != nil {
		return nil, nil, explain(path, errors.Join(err, db.Close()))
	}
	return &store{db}, records, nil
}

// lockPatience covers a predecessor that was killed and is still being torn down.
const lockPatience = 500 * time.Millisecond

// createIfMissing links a finished database into place, so that a crash cannot
// leave half of one.
func createIfMissing(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, fileName+".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := draft.Close(); err != nil {
		return err
	}
	db, err := bbolt.Open(draft.Name(), 0o600, &bbolt.Options{Timeout: lockPatience})
	if err != nil {
		return err
	}
	if err := errors.Join(db.Update(initialise), db.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// The directory may be new too. Its parent need not be readable, though.
	_ = syncDir(filepath.Dir(dir))
	return syncDir(dir)
}

func initialise(tx *bbolt.Tx) error {
	meta, err := tx.CreateBucket(metaBucket)
	if err != nil {
		return err
	}
	if _, err := tx.CreateBucket(executorsBucket); err != nil {
		return err
	}
	return meta.Put(formatKey, []byte(strconv.Itoa(formatVersion)))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func readAll(tx *bbolt.Tx) (records []record, _ error) {
	meta, executors := tx.Bucket(metaBucket), tx.Bucket(executorsBucket)
	if meta == nil {
		return nil, errors.New("it has no format version")
	}
	switch version, err := strconv.Atoi(string(meta.Get(formatKey))); {
	case err == nil && version > formatVersion:
		return nil, fmt.Errorf("%w, in format %d; this one reads format %d", errNewerFormat, version, formatVersion)
	case version != formatVersion || executors == nil:
		return nil, errors.New("its format is unknown")
	}
	count := executors.Sequence()
	var previous []byte
	err := executors.ForEach(func(key, value []byte) error {
		r, err := decodeRecord(key, value)
		switch records = append(records, r); {
		case err != nil:
			return err
		case uint64(len(records)) > count:
			return errors.New("it has more registrations than it counts")
		case bytes.Compare(previous, key) >= 0 || executors.Get(key) == nil:
			return errors.New("a registration is out of order")
		}
		previous = key
		return nil
	})
	if err == nil && uint64(len(records)) < count {
		err = fmt.Errorf("it has %d of %d registrations", len(records), count)
	}
	return records, err
}

func explain(path string, err error) error {
	dir := filepath.Dir(path)
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("another blockd is using %q: stop it, or give this one its own --data-dir", dir)
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS):
		return fmt.Errorf("cannot write in %q (%w): make it writable for this user, or choose another --data-dir", dir, err)
	case errors.Is(err, errNewerFormat):
		return fmt.Errorf("%q %w: run the newer blockd, or choose another --data-dir", path, err)
	case fromSystem:
		return fmt.Errorf("cannot keep registrations in %q (%w): mend that, or choose another --data-dir", dir, err)
	default:
		return fmt.Errorf("%q is damaged (%w) and was left as it is: restore it, or move it away to start with "+
			"no registrations, after which running applications recompute their shuffles", path, err)
	}
}

// write stores executors, and deletes the keys of nil ones, all or none.
func (s *store) write(executors map[Key]*Executor) error {
	if len(executors) == 0 {
		return nil
	}
	return survive(func() error {
		return s.db.Update(func(tx *bbolt.Tx) error {
			bucket := tx.Bucket(executorsBucket)
			count := bucket.Sequence()
			for key, e := range executors {
				encoded := key.encode()
				if bucket.Get(encoded) != nil {
					count--
				}
				err := bucket.Delete(encoded)
				if e != nil && err == nil {
					count++
					err = bucket.Put(encoded, e.encode())
				}
				if err != nil {
					return err
				}
			}
			return bucket.SetSequence(count)
		})
	})
}

func (s *store) close() error { return s.db.Close() }
