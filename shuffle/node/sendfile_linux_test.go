package node_test

import (
	"testing"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
)

func TestLargeBlocksLeaveBySendfile(t *testing.T) {
	const size = 5 << 20
	large := string(sparkfiles.Content(1, size))
	for name, asStream := range map[string]bool{"chunk": false, "stream": true} {
		t.Run(name, func(t *testing.T) {
			n, e := start(t)
			e.WriteMap(1, "before", large, "after")
			if got := dial(t, n.Addr).fetch(openBlocks("shuffle_0_1_1"), asStream); got[0] != (reply{text: large}) {
				t.Errorf("got %.40v", got)
			}
			must(t, n.Close()) // the totals are final
			if stats := n.Status(); stats.SendfileBytes != size || stats.CopiedBytes > 1000 {
				t.Errorf("%d bytes left by sendfile, and %d were copied", stats.SendfileBytes, stats.CopiedBytes)
			}
		})
	}
}
