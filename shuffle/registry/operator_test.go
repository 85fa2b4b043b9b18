package registry_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/shuffle"
	"github.com/blockd/blockd/shuffle/node"
	"github.com/blockd/blockd/shuffle/registry"
)

func TestPutsGoAroundADrainThatTheRoutesDoNotShow(t *testing.T) {
	r := start(t, registry.Config{})
	leaving := join(t, node.Config{}, r)
	put(t, r.cluster(t), "old", "one")
	staying := join(t, node.Config{}, r)
	cluster := r.cluster(t)
	wantBlock(t, cluster, "old", "one") // it caches that both nodes take uploads
	must(t, leaving.SetDraining(true))

	for i := range 20 {
		addr, err := cluster.Place(t.Context(), fmt.Sprint(i), 0)
		must(t, err)
		wiretest.Equal(t, "placement", addr, staying.Addr)
	}
	wiretest.Equal(t, "the node of a name that is put again", put(t, cluster, "old", "two").Node, staying.Addr)
	wantBlock(t, cluster, "old", "two")
	wiretest.Equal(t, "obstacles", len(leaving.Status().GetRemoval().GetObstacles()), 0)

	must(t, staying.SetDraining(true))
	unread := strings.NewReader("three")
	_, err := cluster.Put(t.Context(), "old", unread, shuffle.PutOptions{})
	wiretest.ErrorIs(t, err, call.NoSpace)
	wiretest.Equal(t, "unread bytes", unread.Len(), len("three"))
	wantBlock(t, cluster, "old", "two")
}

func TestRegistriesHearOfAnEndedApp(t *testing.T) {
	r := start(t, registry.Config{})
	n := join(t, node.Config{}, r)
	put(t, r.cluster(t), "b", "content")
	wiretest.Equal(t, "applications", len(table(t, r.cluster(t))[n.Addr].Apps), 1)
	_, err := newClient(t, shuffle.Config{}).Operator(n.Addr).End(t.Context(), app)
	must(t, err)
	r.await(t, "it holds none", func(nodes map[string]shuffle.Node) bool { return len(nodes[n.Addr].Apps) == 0 })
}
