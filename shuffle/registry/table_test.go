package registry

import (
	"testing"
	"time"

	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network/call"
)

func TestRegistryThatStoodStillListensAnew(t *testing.T) {
	config, err := Config{}.withDefaults()
	wiretest.Must(t, err)
	table, now := newTable(config), time.Now()
	table.open(now)
	for range 2 {
		for range 3 {
			wiretest.ErrorIs(t, table.checkWhole(now), call.Busy)
			now = now.Add(time.Second)
			table.sweep(now)
		}
		wiretest.Must(t, table.checkWhole(now))
		now = now.Add(time.Minute)
		wiretest.ErrorIs(t, table.checkWhole(now), call.Busy)
		table.sweep(now)
	}
}
