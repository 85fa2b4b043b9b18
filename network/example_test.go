package network_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"sync"

	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol"
)

// shouter answers calls in capitals, and hangs up on other requests.
type shouter struct{ conn *network.Conn }

func (s shouter) RPC(id int64, body *network.Payload) error {
	text, err := body.Bytes()
	if err != nil {
		return err
	}
	return s.conn.Respond(id, bytes.ToUpper(text))
}

func (shouter) ChunkFetch(protocol.ChunkID) error                { return errors.ErrUnsupported }
func (shouter) Stream(string) error                              { return errors.ErrUnsupported }
func (shouter) Upload(int64, []byte, *network.Payload) error     { return errors.ErrUnsupported }
func (shouter) MergedMeta(protocol.MergedBlockMetaRequest) error { return errors.ErrUnsupported }
func (shouter) OneWay(*network.Payload) error                    { return errors.ErrUnsupported }

func Example() {
	left, right := net.Pipe()
	caller := network.NewConn(left, network.Config{})
	callee := network.NewConn(right, network.Config{})
	var running sync.WaitGroup
	running.Go(func() { _ = caller.Run(nil) })
	running.Go(func() { fmt.Println(callee.Run(shouter{callee})) })

	err := caller.Call(context.Background(), []byte("hello\n"), func(reply network.Reply) {
		if reply.Err == nil {
			_, _ = reply.Body.WriteTo(os.Stdout)
		}
		caller.Abort(network.ErrShutdown)
	})
	if err != nil {
		log.Fatal(err)
	}
	running.Wait()
	// Output:
	// HELLO
	// connection closed: the peer hung up
}
