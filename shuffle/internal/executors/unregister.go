package executors

import "context"

// Unregister forgets a registration, if there is one, and returns once that is on disk.
func (t *Table) Unregister(ctx context.Context, key Key) error {
	if t.lookup(key) == nil {
		return nil
	}
	// Without from, since the watcher may put a copy in its place meanwhile.
	return t.changes.Submit(ctx, change{key: key})
}
