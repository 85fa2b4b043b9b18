package node

import (
	"time"

	"github.com/blockd/blockd/protocol/nodepb"
)

// Status describes the node as it is now. It never waits for a disk, and may be
// called after Close.
func (n *Node) Status() *nodepb.Status {
	c, load := &n.config, n.server.Stats()
	status := &nodepb.Status{
		Version:       c.Version,
		Started:       n.started.UnixMilli(),
		Taken:         time.Now().UnixMilli(),
		Serving:       n.serving.Load() > 0,
		Traffic:       &nodepb.Traffic{},
		SendfileBytes: n.counters.SendfileBytes.Load(),
		CopiedBytes:   n.counters.CopiedBytes.Load(),
		Connections:   int64(load.Connections),
		Executors:     int64(n.executors.Count()),
		Budgets: []*nodepb.Budget{
			{Name: nodepb.ConnectionMemory, Unit: "bytes", Used: load.Memory, Limit: c.Memory - c.cacheMemory()},
			{Name: nodepb.CacheMemory, Unit: "bytes", Used: n.cache.Used(), Limit: c.cacheMemory()},
			{Name: nodepb.Connections, Unit: "connections", Used: int64(load.Connections), Limit: int64(c.MaxConnections)},
		},
	}
	problems := n.disks.Problems()
	for _, dir := range c.Dirs {
		status.Disks = append(status.Disks, &nodepb.Disk{Path: dir, Problem: problems[dir]})
	}
	return status
}
