package shuffle

import (
	"context"

	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/protocol/nodepb"
	"github.com/blockd/blockd/shuffle/internal/operator"
)

// Setup reports how the node was started, with a verdict for each of up to 256 directories.
// They must have their links resolved: the node follows none, and looks at nothing outside its own.
func (o Operator) Setup(ctx context.Context, dirs ...string) (*nodepb.Setup, error) {
	request := &nodepb.SetupRequest{}
	for _, dir := range dirs {
		request.Dirs = append(request.Dirs, []byte(dir))
	}
	setup, err := ask(ctx, o.client, o.addr, operator.Setup, request)
	if err == nil && len(setup.GetVerdicts()) != len(dirs) {
		return nil, call.Errorf(call.Invalid, "%d verdicts for %d directories", len(setup.GetVerdicts()), len(dirs))
	}
	return setup, err
}

// Unregister undoes [Client.Register], and leaves the files alone. It is no error if
// there is nothing to undo. Spark's service has no such call.
func (c *Client) Unregister(ctx context.Context, executor Executor) error {
	_, err := ask(ctx, c, executor.Addr, operator.Unregister, &nodepb.UnregisterRequest{App: c.app, Executor: executor.ID})
	return err
}
