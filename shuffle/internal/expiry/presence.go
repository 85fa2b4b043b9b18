package expiry

import "time"

// Presence returns how many open connections have spoken for an application, and when
// one last did or closed. That is zero if none has since the start.
func (a *Activity) Presence(name string) (connections int, last time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if known := a.apps[name]; known != nil && known.heard {
		return known.connections, known.lastHeard
	}
	return 0, time.Time{}
}
