package store

import "github.com/blockd/blockd/shuffle/internal/disk"

// Others may keep an application's files on the store's disk, within its quota and reserve.

// LendDir returns a directory that the store never looks into. Its name must not be
// hexadecimal, as those of executors are.
func (s *Store) LendDir(name string) disk.Dir { return s.mapDir(name) }

// Lend counts size more bytes as an application's, or says why there is no room.
func (s *Store) Lend(app string, size int64) error {
	l := &s.space
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := s.checkQuota(target{app: app}, l.claimed[app], size); err != nil {
		return err
	}
	if err := s.checkReserve(l.unwritten+size, size); err != nil {
		return err
	}
	l.adjust(app, size)
	return nil
}

// AdjustLoan changes that count without asking whether there is room.
func (s *Store) AdjustLoan(app string, by int64) {
	s.space.mu.Lock()
	defer s.space.mu.Unlock()
	s.space.adjust(app, by)
}
