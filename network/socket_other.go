//go:build !linux

package network

import "time"

type platformSocket struct{}

// sendfile writes lead, and leaves the whole body to be copied.
func (s *socket) sendfile(lead []byte, _ *Body) error { return s.write(lead) }

func (s *socket) sinceDelivery() (time.Duration, bool) { return 0, false }

func (s *socket) cork(bool) {}

func (s *socket) tryWrite([]byte) int { return 0 }
