package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/blockd/blockd/protocol/nodepb"
	"github.com/blockd/blockd/shuffle"
)

type statusCommand struct {
	operatorConnection

	Sample time.Duration `default:"1s" placeholder:"DURATION" help:"How long to watch, for rates and latencies (${default})."`
	Sort   string        `default:"traffic" enum:"traffic,held" placeholder:"ORDER" help:"Order applications by traffic, or by bytes held (${default})."`
	JSON   bool          `help:"Print the totals at once, in the form of the status page's status.json."`
}

func (statusCommand) Help() string {
	return `It shows what the status page does. The exit status is 0 whenever the node answers, healthy or not.

Examples:

  blockd status
  blockd status --sample 10s --sort held
  blockd status --json | jq -r '.removal.obstacles[]'`
}

// Validate is called by the parser.
func (c *statusCommand) Validate() error {
	if c.Sample < 10*time.Millisecond {
		return errors.New("--sample must be at least 10ms")
	}
	return nil
}

func (c *statusCommand) Run(ctx context.Context) error {
	return c.withOperator(ctx, func(ctx context.Context, node shuffle.Operator) error {
		before, err := node.Status(ctx)
		if err != nil {
			return err
		}
		if c.JSON {
			return printStatusJSON(before)
		}
		select {
		case <-time.After(c.Sample):
		case <-ctx.Done():
			return ctx.Err()
		}
		now, err := node.Status(ctx)
		if err != nil {
			return err
		}
		if now.GetStarted() != before.GetStarted() {
			return errors.New("the node restarted while it was being watched: try again")
		}
		_, err = os.Stdout.WriteString(c.report(samples{before, now}))
		return err
	})
}

func printStatusJSON(status *nodepb.Status) error {
	text, err := protojson.MarshalOptions{UseProtoNames: true, EmitUnpopulated: true}.Marshal(status)
	if err != nil {
		return err
	}
	return printJSON(os.Stdout, json.RawMessage(text))
}
