package node

import (
	"github.com/blockd/blockd/shuffle/internal/access"
	"github.com/blockd/blockd/shuffle/internal/merge"
	"github.com/blockd/blockd/shuffle/internal/service"
)

func (n *Node) openMerger(shuffles *service.Service) (err error) {
	c := n.config
	n.merger, err = merge.Open(merge.Config{
		DataDir: c.DataDir, Disks: n.disks, Executors: n.executors, Store: n.store,
		Memory: n.server.OptionalMemory(), BlockMemory: c.Memory / 8, StateMemory: c.Memory / 32 * 5,
		MinChunkSize: c.MinMergedChunkSize, AbandonAfter: c.AbandonAfter, Draining: n.draining.Load, Logger: n.log,
	})
	if shuffles.Merger = n.merger; n.store != nil {
		shuffles.HostMerging(access.Guard(n.handlers.Services))
	}
	return err
}
