package client

import (
	"context"

	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/protocol"
)

// MergedMeta asks which maps are in each chunk of a merged partition. The reply
// is a bitmap for each chunk, which blockmsg.ParseBitmaps reads. The request's
// ID is ignored.
func (c *Client) MergedMeta(ctx context.Context, addr string, request protocol.MergedBlockMetaRequest) (chunks int32, bitmaps []byte, err error) {
	shared, err := c.pool.shared(ctx, addr, call.Regular)
	if err != nil {
		return 0, nil, err
	}
	reply := newResult()
	if err = shared.Conn().RequestMergedMeta(ctx, request, reply.set); err == nil {
		bitmaps, err = reply.wait(ctx)
	}
	if err != nil {
		return 0, nil, c.pool.explain(err)
	}
	return reply.chunks, bitmaps, nil
}
