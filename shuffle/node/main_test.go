package node_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/shuffle"
	"github.com/blockd/blockd/shuffle/node"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var must = wiretest.Must

// The files of map 1, which is the one that tests damage and replace.
var (
	dataName  = sparkfiles.DataName(0, 1)
	indexName = sparkfiles.IndexName(0, 1)
)

// start runs a node with default settings, and registers executor "0".
func start(t *testing.T) (*testnode.Node, *testnode.Executor) {
	t.Helper()
	n := testnode.Start(t, node.Config{})
	return n, n.Executor(t, "0")
}

func block(mapID int64, reduce int32) shuffle.BlockID { return shuffle.ShuffleBlock(0, mapID, reduce) }
