// Package rpc builds one service with blockd's named calls, grpc-go and drpc, puts load on it and checks every reply.
//
// The service echoes a message, and sends a file.
package rpc

import (
	"context"
	"errors"
	"io"
	"net"
	"os"

	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Library names an implementation.
type Library string

// The libraries.
const (
	Blockd Library = "blockd"
	GRPC   Library = "grpc-go"
	DRPC   Library = "drpc"
)

// Stack is a library, and a way to use it.
type Stack struct {
	Library Library
	Pool    bool // blockd: the echo runs in the default pool, not inline
	Lanes   bool // blockd: calls and transfers share a socket
	Apart   bool // grpc-go: transfers have a connection of their own
	Raw     bool // grpc-go: a file's pieces bypass Protocol Buffers
}

type (
	message  = wrapperspb.BytesValue
	fileSize = wrapperspb.Int64Value
)

// stub is a client of the service.
type stub interface {
	// echo may run beside that of another caller. Callers are numbered from 0.
	echo(ctx context.Context, caller int, request *message) (*message, error)
	download(ctx context.Context, size int64, to io.Writer) error
	close()
}

// Service describes a server.
type Service struct {
	Stack
	File string // empty if none will be asked for
}

// Serve answers until ctx ends, and closes the listener.
func (s Service) Serve(ctx context.Context, listener net.Listener) (err error) {
	defer listener.Close()
	var file *os.File
	if s.File != "" {
		if file, err = os.Open(s.File); err != nil {
			return err
		}
		defer file.Close()
	}
	switch s.Library {
	case Blockd:
		return serveBlockd(ctx, listener, file, s.Pool)
	case GRPC:
		return serveGRPC(ctx, listener, file, s.Raw)
	case DRPC:
		return serveDRPC(ctx, listener)
	}
	return errors.ErrUnsupported
}

func (s Stack) dial(ctx context.Context, addr string, plan Plan) (stub, error) {
	switch s.Library {
	case Blockd:
		return dialBlockd(addr, s.Lanes), nil
	case GRPC:
		return dialGRPC(addr, grpcBuffer(plan.FileSize > 0), s.Apart, s.Raw)
	case DRPC:
		return dialDRPC(ctx, addr, plan.Callers)
	}
	return nil, errors.ErrUnsupported
}
