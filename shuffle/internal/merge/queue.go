package merge

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/blockd/blockd/internal/clock"
	"github.com/blockd/blockd/network/call"
)

const (
	writersPerDisk = 4
	// lapPatience is how long pushes may be held up for one lap.
	lapPatience = 100 * time.Millisecond
	// fullPause is how long an application's pushes are shed after it has run out of space.
	fullPause = 2 * time.Second
)

// queue is the partitions that have work for one disk, oldest first.
//
// Blocks are left to gather until they fill a quarter of their memory, or for a second,
// so that one write carries many. Writers exist only while there is such work.
type queue struct {
	partitions []*partition
	due        int // how many at the front may gather no longer
	writers    int
	held       int64 // memory of blocks

	// A lap is the writing of a quarter of the blocks' memory.
	lapBegan clock.Instant
	lapDone  int64
	lapEnded chan struct{} // nil while nobody waits
}

func (m *Merger) queueOf(root string) *queue {
	if m.queues[root] == nil {
		m.queues[root] = &queue{}
	}
	return m.queues[root]
}

func (m *Merger) lap() int64 { return m.blocks.limit / 4 }

func (m *Merger) hasWork(q *queue) bool {
	return len(q.partitions) > 0 && (q.due > 0 || m.blocks.used > m.lap())
}

func (m *Merger) schedule(p *partition) {
	if !p.scheduled {
		p.scheduled, p.queue.partitions = true, append(p.queue.partitions, p)
	}
	m.rouse(p.queue)
}

// hurry has all that waits now written.
func (m *Merger) hurry(q *queue) {
	q.due = len(q.partitions)
	m.rouse(q)
}

// rouse adds a writer for each lap that the disk is behind. One that keeps up needs no company.
func (m *Merger) rouse(q *queue) {
	wanted := min(max(int(q.held/m.lap()), q.due, 1), writersPerDisk)
	for ; q.writers < wanted && m.hasWork(q); q.writers++ {
		if q.writers == 0 {
			q.endLap()
		}
		m.helpers.Go(func() { m.write(q) })
	}
}

func (q *queue) endLap() {
	q.lapBegan, q.lapDone = clock.Read(), 0
	if q.lapEnded != nil {
		close(q.lapEnded)
		q.lapEnded = nil
	}
}

// awaitLap lets the writers of a quick disk catch up, which may only have lacked a processor.
// All readers share one deadline for each lap, so a slow or hung disk holds up nobody for longer.
// It gives up the lock meanwhile, and reports whether to try again.
func (m *Merger) awaitLap(ctx context.Context, q *queue) bool {
	if q.writers == 0 {
		m.hurry(q)
	}
	left := lapPatience - time.Duration(clock.Read()-q.lapBegan)
	if q.writers == 0 || left <= 0 {
		return false
	}
	if q.lapEnded == nil {
		q.lapEnded = make(chan struct{})
	}
	ended := q.lapEnded
	m.mu.Unlock()
	defer m.mu.Lock()
	select {
	case <-ended:
		return true
	case <-time.After(left):
	case <-ctx.Done():
	}
	return false
}

// write is a writer's life.
func (m *Merger) write(q *queue) {
	w := writer{Merger: m}
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.hasWork(q) && m.life.Err() == nil {
		p := q.partitions[0]
		q.partitions[0], q.partitions, q.due = nil, q.partitions[1:], max(q.due-1, 0)
		s, blocks := p.shuffle, p.takeBlocks()
		var done outcome
		if s.isOpen() {
			seal := s.phase == finalizing
			s.attempt.writing++
			m.mu.Unlock()
			done = w.work(p, blocks, seal)
			m.mu.Lock()
			s.attempt.writing--
		}
		m.settle(p, blocks, done)
		if q.lapDone >= m.lap() {
			q.endLap()
		}
	}
	if q.writers--; q.writers == 0 {
		q.endLap()
	}
}

// settle books what a writer has done with a partition, and lets go of it.
func (m *Merger) settle(p *partition, blocks *block, done outcome) {
	s, a := p.shuffle, p.shuffle.attempt
	var count, freed int64
	for b := blocks; b != nil; b = b.next {
		count, freed = count+1, freed+m.release(p, b)
	}
	p.queue.lapDone += freed
	m.totals.add(done, count)
	s.bytes += done.bytes
	a.bytes += done.bytes
	if s.isOpen() {
		// The bitmaps have grown by less than their blocks took, so they need not ask.
		growth := min(done.growth, freed)
		s.cost += growth
		m.countState(a.app, growth)
		freed -= growth
	} else if done.began {
		m.discount(s, done.bytes)
		m.clean(a.app) // the last sweep may have come too early for these files
	}
	m.config.Memory.Give(freed)

	if isFull(done.err) {
		a.fullUntil = clock.Read() + clock.Instant(fullPause)
	} else if done.err != nil {
		p.failures++
	}
	switch p.scheduled = false; {
	case s.phase == finalizing && done.last:
		p.offered = done.sealed
		if s.unsealed--; s.unsealed == 0 {
			close(s.sealed)
		}
	case s.phase == finalizing:
		m.schedule(p)
		m.hurry(p.queue)
	case p.first != nil:
		m.schedule(p)
	}
}

func isFull(err error) bool {
	refusal, ok := errors.AsType[*call.Error](err)
	return (ok && refusal.Code == call.NoSpace) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
