package chaos

import (
	"encoding/binary"
	"math/rand/v2"
	"sync"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
)

const (
	partitions = 8
	stampSize  = 8
)

// content is one version of a slot's partitions from start up to end. Each begins
// with the version's number, from which a reader can work out all that must follow.
func content(slot int, version uint64, start, end int32) (parts [][]byte) {
	for partition := start; partition < end; partition++ {
		identity := uint64(slot)<<48 | uint64(partition)<<40 | version
		random := rand.New(rand.NewPCG(identity, 0))
		// Small blocks are copied, and larger ones go by sendfile and are read as they arrive.
		size := random.IntN(1 << []int{4, 8, 12, 12, 14, 14, 16, 19}[random.IntN(8)])
		parts = append(parts, append(binary.BigEndian.AppendUint64(nil, version), sparkfiles.Content(identity, size)...))
	}
	return parts
}

// history is what has been done to a slot's files, and what is being done.
type history struct {
	mu    sync.Mutex
	state state
}

type state struct {
	begun, committed uint64 // the last version of each kind
	removed          bool   // whether the last change that ended was a removal
	changes          int    // odd while one is under way
}

func (h *history) now() state {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state
}

func (h *history) update(change func(*state)) state {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.state)
	h.state.changes++
	return h.state
}

// oldest is the oldest version that a request made now may get.
func (s state) oldest() uint64 {
	if s.removed {
		return s.committed + 1
	}
	return s.committed
}

// intactUntil reports whether the files were in place, and unchanged, up to a later state.
func (s state) intactUntil(later state) bool { return s == later && s.changes%2 == 0 && !s.removed }
