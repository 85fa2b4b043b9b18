package executors

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/blockd/blockd/shuffle/internal/disk"
)

// record is a registration as it is stored. docs/architecture.md has the format.
// It is binary because ids and paths need not be valid UTF-8.
type record struct {
	key     Key
	subDirs uint64
	dirs    []storedDir
}

type storedDir struct {
	registered, path string
	volume           disk.Volume
}

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	errBadRecord = errors.New("a registration does not match its checksum")
)

func (k Key) encode() []byte { return appendText(appendText(nil, k.App), k.ID) }

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// encode repeats the key, so that the checksum covers it. bbolt checks no data page.
func (e *Executor) encode() []byte {
	b := binary.AppendUvarint(e.Key.encode(), uint64(e.subDirs))
	for i, dir := range e.Dirs {
		b = appendText(appendText(b, e.Registered[i]), dir.Path)
		b = binary.AppendUvarint(binary.AppendUvarint(b, e.volumes[i].Device), e.volumes[i].RootInode)
	}
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func decodeRecord(key, value []byte) (record, error) {
	end := len(value) - crc32.Size
	if end < 0 || crc32.Checksum(value[:end], castagnoli) != binary.BigEndian.Uint32(value[end:]) {
		return record{}, errBadRecord
	}
	in := fields{rest: value[:end]}
	r := record{key: Key{in.text(), in.text()}, subDirs: in.number()}
	for len(in.rest) > 0 {
		r.dirs = append(r.dirs, storedDir{in.text(), in.text(), disk.Volume{Device: in.number(), RootInode: in.number()}})
	}
	if in.short || len(r.dirs) == 0 || r.subDirs == 0 || r.subDirs >= 1<<31 || !bytes.Equal(key, r.key.encode()) {
		return record{}, errBadRecord
	}
	return r, nil
}

func (r record) executor(disks *disk.Set) *Executor {
	e := &Executor{Key: r.key, subDirs: int(r.subDirs), absence: newAbsence(len(r.dirs))}
	for _, dir := range r.dirs {
		e.Registered = append(e.Registered, dir.registered)
		e.Dirs = append(e.Dirs, disks.Restore(dir.path))
		e.volumes = append(e.volumes, dir.volume)
	}
	return e
}

type fields struct {
	rest  []byte
	short bool
}

func (f *fields) number() uint64 {
	value, n := binary.Uvarint(f.rest)
	if n <= 0 {
		f.rest, f.short = nil, true
		return 0
	}
	f.rest = f.rest[n:]
	return value
}

func (f *fields) text() string {
	n := f.number()
	if n > uint64(len(f.rest)) {
		f.rest, f.short = nil, true
		return ""
	}
	text := string(f.rest[:n])
	f.rest = f.rest[n:]
	return text
}
