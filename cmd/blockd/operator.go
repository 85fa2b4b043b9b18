package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/shuffle"
)

// operatorConnection holds the flags of the commands that concern a whole node.
type operatorConnection struct{ endpoint }

// withOperator lends work the node at Server. Its errors say what to do next.
func (c *operatorConnection) withOperator(ctx context.Context, work func(context.Context, shuffle.Operator) error) error {
	return c.withClientOf(ctx, "", func(ctx context.Context, client *shuffle.Client) error {
		err := work(ctx, client.Operator(string(c.Server)))
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx) // the rest follows from it
		}
		return c.advise(err)
	})
}

func (c *operatorConnection) advise(err error) error {
	switch {
	case errors.Is(err, call.Denied):
		return fmt.Errorf("%w\nonly the operator may do this: give --operator-secret-file (the daemon needs that flag too), "+
			"or --tls-client-cert with the common name blockd:operator; if authentication is off, use a loopback --server", err)
	case errors.Is(err, call.NotBlockd):
		return fmt.Errorf("%s is Spark's service: point --server at a blockd", c.Server)
	case errors.Is(err, call.NoService):
		return fmt.Errorf("%s is a registry, or an older blockd: point --server at a node", c.Server)
	case errors.Is(err, call.Unavailable):
		return fmt.Errorf("%w\ncheck that %s is running, and try again; --retry-for waits longer", err, c.Server)
	}
	return err
}
