package executors

import (
	"context"
	"errors"
	"fmt"
)

// maxGroup is the most changes that share a transaction.
const maxGroup = 1024

var errFull = errors.New("the table of registrations is full")

// change replaces the registration of a key.
type change struct {
	key  Key
	to   *Executor // nil to forget it
	from *Executor // if set, the change is void unless this is still the registration
	done chan<- error
}

func (t *Table) submit(ctx context.Context, changes ...change) error {
	done := make(chan error, len(changes))
	for _, c := range changes {
		c.done = done
		select {
		case t.changes <- c:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for range changes {
		select {
		case err := <-done:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// commitChanges takes whatever has queued up during the last sync. Groups form
// under load, and a lone change waits for nothing.
func (t *Table) commitChanges(ctx context.Context) {
	for {
		select {
		case first := <-t.changes:
			group := []change{first}
			for len(t.changes) > 0 && len(group) < maxGroup {
				group = append(group, <-t.changes)
			}
			t.commit(group)
		case <-ctx.Done():
			return
		}
	}
}

func (t *Table) commit(group []change) {
	tx := transaction{table: t, writes: map[Key]*Executor{}, size: t.size}
	refusals := make([]error, len(group))
	for i, c := range group {
		refusals[i] = tx.apply(c)
	}
	err := t.store.write(tx.writes)
	if err != nil {
		err = fmt.Errorf("cannot store the registration: %w", err)
	} else {
		t.publish(&tx)
	}
	for i, c := range group {
		c.done <- errors.Join(refusals[i], err)
	}
}

func (t *Table) publish(tx *transaction) {
	t.size = tx.size
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, e := range tx.writes {
		if e == nil {
			delete(t.byKey, key)
		} else {
			t.byKey[key] = e
		}
	}
	if tx.displaced > 0 {
		t.config.Logger.Warn("forgot executors whose directories are absent, to make room", "executors", tx.displaced)
	}
}

// transaction is the table as it will be once a group is stored.
type transaction struct {
	table     *Table
	writes    map[Key]*Executor
	size      int64
	spare     []*Executor // those still to be considered for displacing; nil until needed
	displaced int
}

func (tx *transaction) current(key Key) *Executor {
	if e, written := tx.writes[key]; written {
		return e
	}
	return tx.table.lookup(key)
}

func (tx *transaction) apply(c change) error {
	if c.from != nil && c.from != tx.current(c.key) {
		return nil
	}
	tx.displaceAbsent(c)
	if tx.overflows(c) {
		return errFull
	}
	tx.set(c.key, c.to)
	return nil
}

func (tx *transaction) growth(key Key, to *Executor) (growth int64) {
	if to != nil {
		growth = to.footprint()
	}
	if from := tx.current(key); from != nil {
		growth -= from.footprint()
	}
	return growth
}

func (tx *transaction) overflows(c change) bool {
	growth := tx.growth(c.key, c.to)
	return growth > 0 && tx.size+growth > tx.table.config.Memory
}

func (tx *transaction) set(key Key, to *Executor) {
	tx.size += tx.growth(key, to)
	tx.writes[key] = to
}

// displaceAbsent makes room for c by giving up on executors that might still come
// back with a disk. Refusing a registration would kill one that is certainly alive.
func (tx *transaction) displaceAbsent(c change) {
	if tx.spare == nil && tx.overflows(c) {
		tx.spare = tx.table.All()
	}
	for len(tx.spare) > 0 && tx.overflows(c) {
		e := tx.spare[0]
		tx.spare = tx.spare[1:]
		if e.absence.all(absent) && tx.current(e.Key) == e {
			tx.set(e.Key, nil)
			tx.displaced++
		}
	}
}
