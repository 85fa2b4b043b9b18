package operator

import (
	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/protocol/nodepb"
)

// MaxJudged is how many directories one call of [Setup] may name.
const MaxJudged = 256

// Setup reports how a node was started, and judges directories.
var Setup = call.Proto[*nodepb.SetupRequest, *nodepb.Setup](service, "Setup").Idempotent()

// Unregister has a service of its own, since an application may call it too.
var Unregister = call.Proto[*nodepb.UnregisterRequest, *nodepb.UnregisterReply](
	call.Service{Name: "executors", Version: 1, MinVersion: 1}, "Unregister").Idempotent()
