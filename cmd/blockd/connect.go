package main

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/shuffle"
)

// connection holds the flags of every command that talks to a service.
type connection struct {
	Server   address       `default:"127.0.0.1:7337" placeholder:"ADDR" help:"Address of the service (${default})."`
	App      string        `default:"default" placeholder:"ID" help:"Application id (${default})."`
	RetryFor time.Duration `default:"15s" placeholder:"DURATION" help:"How long to keep trying after a connection breaks (${default})."`
}

// withClient lends work a client for the flags.
func (c *connection) withClient(ctx context.Context, work func(context.Context, *shuffle.Client) error) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	config := shuffle.Config{App: c.App, RetryFor: c.RetryFor, Transport: client.Config{Dial: dialOrGiveUp(giveUp)}}
	if c.RetryFor == 0 {
		config.RetryFor = -1
	}
	blocks := shuffle.NewClient(config)
	defer blocks.Close()
	return work(ctx, blocks)
}

// dialOrGiveUp spares a person who mistyped the address the wait for a restart.
func dialOrGiveUp(giveUp context.CancelCauseFunc) func(context.Context, string) (net.Conn, error) {
	var first sync.Once
	return func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		first.Do(func() {
			if err != nil {
				giveUp(fmt.Errorf("cannot connect (%w): check --server, and that the service is running", err))
			}
		})
		return conn, err
	}
}
