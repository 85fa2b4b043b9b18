package node

// Stats is a node's present load and its totals.
type Stats struct {
	Connections, Executors int
	// ConnectionMemory and CacheMemory are the parts of [Config.Memory] in use.
	ConnectionMemory, CacheMemory int64
	// SendfileBytes and CopiedBytes are all that was sent, by how it travelled.
	SendfileBytes, CopiedBytes int64
	// UnhealthyDirs says what is wrong with each of [Config.Dirs] that has a problem.
	UnhealthyDirs map[string]string
}

// Stats returns the node's figures.
func (n *Node) Stats() Stats {
	load := n.server.Stats()
	return Stats{
		Connections:      load.Connections,
		Executors:        n.executors.Count(),
		ConnectionMemory: load.Memory,
		CacheMemory:      n.cache.Used(),
		SendfileBytes:    n.counters.SendfileBytes.Load(),
		CopiedBytes:      n.counters.CopiedBytes.Load(),
		UnhealthyDirs:    n.disks.Problems(),
	}
}
