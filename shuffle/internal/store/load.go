package store

import "github.com/blockd/blockd/shuffle/internal/disk"

// Load tells how busy the threads for reads and for writes are.
func (s *Store) Load() (reads, writes disk.Load) { return s.reading.Load(), s.writing.Load() }

// Uploads tells how many uploads the store keeps track of, and how many it can.
func (s *Store) Uploads() (count, limit int) {
	s.uploads.mu.Lock()
	defer s.uploads.mu.Unlock()
	return len(s.uploads.byVersion), maxUploads
}
