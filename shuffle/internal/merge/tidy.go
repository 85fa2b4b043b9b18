package merge

import "time"

// tidyPeriod is also the longest that a block is left to gather company.
const tidyPeriod = time.Second

// tidy lets go of all that has waited long enough.
func (m *Merger) tidy() {
	var dependent []*attempt // on registrations
	m.mu.Lock()
	for _, q := range m.queues {
		m.hurry(q)
	}
	for _, owner := range m.apps {
		if a := owner.current; a != nil {
			if m.abandon(a); !a.hosted {
				dependent = append(dependent, a)
			}
		}
	}
	m.mu.Unlock()
	if len(dependent) == 0 {
		return
	}

	// An executor registers before its attempt does, so it cannot be missed here.
	registered := map[string]bool{}
	for _, e := range m.config.Executors.All() {
		registered[e.App] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, a := range dependent {
		if !a.ended && !registered[a.app.name] {
			m.end(a)
		}
	}
}

// abandon removes the merges that nobody pushes to or finalizes, and ends a hosted attempt
// that has long been empty.
func (m *Merger) abandon(a *attempt) {
	a.idle += tidyPeriod
	for _, s := range a.shuffles {
		if s.phase != removed {
			a.idle = 0
		}
		if s.phase != merging {
			continue
		}
		if s.idle += tidyPeriod; s.idle > m.config.AbandonAfter {
			m.config.Logger.Info("deleted an abandoned merge", "app", a.app.name, "shuffle", s.id)
			m.remove(s)
		}
	}
	if a.hosted && a.idle > m.config.AbandonAfter {
		m.end(a)
	}
}
