package client

import (
	"context"

	"github.com/blockd/blockd/network/call"
)

// Greet connects, authenticates and shakes hands for named calls, without making one.
// Spark's service gives [call.NotBlockd].
func (c *Client) Greet(ctx context.Context, addr string) error {
	shared, err := c.pool.shared(ctx, addr, call.Regular)
	if err != nil {
		return err
	}
	return shared.Greet(ctx)
}
