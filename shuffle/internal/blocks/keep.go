package blocks

// KeepOnly forgets the outputs of all executors but those with these serials.
func (c *Cache) KeepOnly(serials map[uint64]bool) {
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		for key := range s.outputs {
			if !serials[key.executor] {
				c.evict(s, key)
			}
		}
		s.mu.Unlock()
	}
}
