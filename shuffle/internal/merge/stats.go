package merge

import (
	"github.com/blockd/blockd/protocol/blockmsg"
	"github.com/blockd/blockd/protocol/nodepb"
)

// totals are since the start, but for openPartitions.
type totals struct {
	openPartitions int64
	// Blocks that were answered with success end as one of these three.
	merged, duplicates, dropped int64
	refused                     [blockmsg.PushTooOldAttempt + 1]int64
	bytes, finalized            int64
}

func (t *totals) add(done outcome, blocks int64) {
	t.merged += done.merged
	t.duplicates += done.duplicates
	t.dropped += blocks - done.merged - done.duplicates
	t.bytes += done.bytes
}

// Status returns the merger's figures. It never waits for a disk.
func (m *Merger) Status() *nodepb.Merging {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := &m.totals
	return &nodepb.Merging{
		OpenPartitions: t.openPartitions, MergedBytes: t.bytes, FinalizedShuffles: t.finalized,
		Pushes: map[string]int64{
			"merged": t.merged, "duplicate": t.duplicates, "dropped": t.dropped,
			"shed": t.refused[blockmsg.PushCollision], "late": t.refused[blockmsg.PushTooLate],
			"stale": t.refused[blockmsg.PushStale], "old_attempt": t.refused[blockmsg.PushTooOldAttempt],
		},
	}
}

// Held is what one application has merged.
type Held struct {
	// Shuffles are those that are being merged or are finalized.
	Shuffles, Bytes int64
}

// Held describes each application that may merge here. It never waits for a disk.
func (m *Merger) Held() map[string]Held {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make(map[string]Held, len(m.apps))
	for name, owner := range m.apps {
		var held Held
		if a := owner.current; a != nil {
			held.Bytes = a.bytes
			for _, s := range a.shuffles {
				if s.phase != removed {
					held.Shuffles++
				}
			}
			all[name] = held
		}
	}
	return all
}
