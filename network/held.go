package network

import (
	"github.com/blockd/blockd/internal/buffer"
	"github.com/blockd/blockd/protocol"
)

const heldSize = 2 << 10

// RespondFromReader is [Conn.Respond] for a [Handler]'s method that answers before it returns.
// It holds the reply back while more uploads have arrived, up to a few dozen. So a
// run of small ones is answered by one write, and wakes no other goroutine.
func (c *Conn) RespondFromReader(id int64, body []byte) error {
	var scratch headScratch
	head := protocol.RPCResponse{ID: id, BodySize: int64(len(body))}.Append(scratch[:0])
	if c.held != nil && len(c.held.B)+len(head)+len(body) > heldSize {
		if err := c.sendHeld(); err != nil {
			return err
		}
	}
	if len(head)+len(body) > heldSize {
		return c.queueReply(head, body)
	}
	if c.held == nil {
		c.held = buffer.Get(heldSize)
		c.held.B = c.held.B[:0]
	}
	c.held.B = append(append(c.held.B, head...), body...)
	if c.unanswered.Add(-1); len(c.in.unread) == 0 {
		return c.sendHeld()
	}
	return nil
}

func (c *Conn) sendHeld() error {
	held := c.held
	if held == nil {
		return nil
	}
	c.held = nil
	defer held.Release()
	return c.out.enqueue(c.ctx, held.B, nil, true, nil)
}
