package rpc

import (
	"context"
	"errors"
	"io"
	"net"

	"google.golang.org/protobuf/proto"
	"storj.io/drpc"
	"storj.io/drpc/drpcconn"
	"storj.io/drpc/drpcserver"
)

// drpcEncoding is what drpc's generator would write.
type drpcEncoding struct{}

func (e drpcEncoding) Marshal(m drpc.Message) ([]byte, error) { return e.MarshalAppend(nil, m) }

func (drpcEncoding) MarshalAppend(b []byte, m drpc.Message) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend(b, m.(proto.Message)) //nolint:forcetypeassert // only messages are sent
}

func (drpcEncoding) Unmarshal(b []byte, m drpc.Message) error {
	return proto.Unmarshal(b, m.(proto.Message)) //nolint:forcetypeassert // only messages are received
}

// drpcEcho stands in for drpcmux, and so spares drpc its reflection.
type drpcEcho struct{}

func (drpcEcho) HandleRPC(stream drpc.Stream, _ string) error {
	m := new(message)
	if err := stream.MsgRecv(m, drpcEncoding{}); err != nil {
		return err
	}
	return stream.MsgSend(m, drpcEncoding{})
}

func serveDRPC(ctx context.Context, listener net.Listener) error {
	return drpcserver.New(drpcEcho{}).Serve(ctx, listener)
}

// drpcStub has a connection for each caller, since one carries a single call at a time.
type drpcStub []*drpcconn.Conn

func dialDRPC(ctx context.Context, addr string, callers int) (stub, error) {
	var s drpcStub
	for range callers {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			s.close()
			return nil, err
		}
		s = append(s, drpcconn.New(conn))
	}
	return s, nil
}

func (s drpcStub) echo(ctx context.Context, caller int, request *message) (*message, error) {
	reply := new(message)
	return reply, s[caller].Invoke(ctx, "/bench/Echo", drpcEncoding{}, request, reply)
}

func (drpcStub) download(context.Context, int64, io.Writer) error { return errors.ErrUnsupported }

func (s drpcStub) close() {
	for _, conn := range s {
		_ = conn.Close()
	}
}
