package dataset

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
)

// A block is its key, which no other block has, and then an endless pattern entered at a place that the key picks.
// So checking a block is a comparison against memory that stays in the processor's cache.
// SparkLoad.java repeats this rule.
const (
	keySize = 8
	period  = 65521 // a prime, so that no slip by a page or a buffer maps the pattern onto itself
	scatter = 40503 // keeps neighbouring blocks far apart in the pattern
)

// pattern holds two periods, so that a period from any starting place is contiguous.
var pattern = bytes.Repeat(sparkfiles.Content(1, period), 2)

// Key decides the content of a block.
type Key int64

// Append adds the first size bytes of the block, at least eight, to dst.
func (k Key) Append(dst []byte, size int) []byte {
	dst = binary.BigEndian.AppendUint64(slices.Grow(dst, size), uint64(k))
	for at := keySize; at < size; at += period {
		dst = append(dst, k.patternAt(at)[:min(period, size-at)]...)
	}
	return dst
}

// Matches reports whether part is what the block holds from offset at.
func (k Key) Matches(at int, part []byte) bool {
	var stamp [keySize]byte
	binary.BigEndian.PutUint64(stamp[:], uint64(k))
	for len(part) > 0 {
		want := k.patternAt(at)
		if at < keySize {
			want = stamp[at:]
		}
		n := min(len(want), len(part))
		if !bytes.Equal(part[:n], want[:n]) {
			return false
		}
		at, part = at+n, part[n:]
	}
	return true
}

func (k Key) patternAt(at int) []byte {
	return pattern[(int64(k)%period*scatter+int64(at))%period:][:period]
}
