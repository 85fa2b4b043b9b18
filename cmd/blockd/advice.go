package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/shuffle"
)

// withStore is withClient for named blocks. Its errors say what to do next.
func (c *connection) withStore(ctx context.Context, work func(context.Context, *shuffle.Client) error) error {
	return c.withClient(ctx, func(ctx context.Context, blocks *shuffle.Client) error {
		err := work(ctx, blocks)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx) // the rest follows from it
		}
		return c.advise(err)
	})
}

func (c *connection) advise(err error) error {
	switch {
	case errors.Is(err, call.Invalid):
		return wrongCall{err}
	case errors.Is(err, call.NotBlockd):
		return fmt.Errorf("%s is Spark's service, which takes no uploads and has no named blocks: "+
			`point --server at a blockd, or read Spark's blocks with "blockd fetch"`, c.Server)
	case errors.Is(err, call.NoService):
		return fmt.Errorf("%s takes no uploads: start it without --no-uploads, or choose another --server", c.Server)
	case errors.Is(err, call.Unavailable):
		return fmt.Errorf("%w\ncheck that %s is running, and try again; --retry-for waits longer", err, c.Server)
	case errors.Is(err, shuffle.ErrChanged):
		return fmt.Errorf("%w\nget it again, for what it holds now", err)
	case errors.Is(err, shuffle.ErrDamagedOnDisk):
		return fmt.Errorf("%w\nput the block again, and have the server's disk checked", err)
	case errors.Is(err, shuffle.ErrDamagedOnWire):
		return fmt.Errorf("%w\ntry again; if that keeps happening, have the network checked", err)
	}
	return err
}

func (c *connection) explainAbsence(err error, name string) error {
	if !errors.Is(err, call.NotFound) {
		return err
	}
	return fmt.Errorf(`no such block %q in application %q: check --app, or see "blockd ls" for the names`, name, c.App)
}
