package rpc

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	grpcWindow  = 16 << 20   // fixed, which also stops the pings that estimate one
	grpcWorkers = 64         // one for each caller
	grpcPiece   = 1<<20 - 16 // with its tag and length, it just fits a size that grpc-go pools
)

// grpcBuffer is raised only for files: small calls are faster with the default.
func grpcBuffer(files bool) int {
	if files {
		return 256 << 10
	}
	return 32 << 10
}

func serveGRPC(ctx context.Context, listener net.Listener, file *os.File, raw bool) error {
	send := sendPieces
	if raw {
		send = sendRawPieces
	}
	buffer := grpcBuffer(file != nil)
	s := grpc.NewServer(
		grpc.StaticStreamWindowSize(grpcWindow), grpc.StaticConnWindowSize(grpcWindow),
		grpc.ReadBufferSize(buffer), grpc.WriteBufferSize(buffer),
		grpc.NumStreamWorkers(grpcWorkers), grpc.MaxRecvMsgSize(math.MaxInt32), grpc.WaitForHandlers(true),
	)
	s.RegisterService(&grpc.ServiceDesc{
		ServiceName: "bench",
		Methods: []grpc.MethodDesc{{
			MethodName: "Echo",
			Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
				m := new(message)
				return m, decode(m)
			},
		}},
		Streams: []grpc.StreamDesc{{
			StreamName:    "File",
			ServerStreams: true,
			Handler: func(_ any, stream grpc.ServerStream) error {
				var size fileSize
				if err := stream.RecvMsg(&size); err != nil {
					return err
				}
				return send(stream, file, size.GetValue())
			},
		}},
	}, nil)
	defer s.Stop()
	defer context.AfterFunc(ctx, s.Stop)()
	return s.Serve(listener)
}

// sendPieces uses one slice throughout, since SendMsg has encoded it when it returns.
func sendPieces(stream grpc.ServerStream, file *os.File, size int64) error {
	piece := &message{Value: make([]byte, grpcPiece)}
	for at := int64(0); at < size; at += grpcPiece {
		piece.Value = piece.Value[:min(grpcPiece, size-at)]
		if _, err := file.ReadAt(piece.Value, at); err != nil {
			return err
		}
		if err := stream.SendMsg(piece); err != nil {
			return err
		}
	}
	return nil
}

type grpcStub struct {
	calls, transfers *grpc.ClientConn
	raw              bool
}

func dialGRPC(addr string, buffer int, apart, raw bool) (stub, error) {
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithStaticStreamWindowSize(grpcWindow), grpc.WithStaticConnWindowSize(grpcWindow),
		grpc.WithReadBufferSize(buffer), grpc.WithWriteBufferSize(buffer),
		grpc.WithDisableRetry(), grpc.WithIdleTimeout(0),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32), grpc.StaticMethod()),
	}
	calls, err := grpc.NewClient("passthrough:///"+addr, options...)
	if err != nil {
		return nil, err
	}
	transfers := calls
	if apart {
		if transfers, err = grpc.NewClient(calls.Target(), options...); err != nil {
			return nil, errors.Join(err, calls.Close())
		}
	}
	return grpcStub{calls, transfers, raw}, nil
}

func (s grpcStub) echo(ctx context.Context, _ int, request *message) (*message, error) {
	reply := new(message)
	return reply, s.calls.Invoke(ctx, "/bench/Echo", request, reply)
}

func (s grpcStub) download(ctx context.Context, size int64, to io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	receive, options := receivePiece, []grpc.CallOption(nil)
	if s.raw {
		receive, options = receiveRawPiece, append(options, grpc.CallContentSubtype(rawCodec{}.Name()))
	}
	stream, err := s.transfers.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/bench/File", options...)
	if err != nil {
		return err
	}
	err = stream.SendMsg(&fileSize{Value: size})
	for err == nil {
		err = receive(stream, to)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func receivePiece(stream grpc.ClientStream, to io.Writer) error {
	var piece message
	if err := stream.RecvMsg(&piece); err != nil {
		return err
	}
	_, err := to.Write(piece.GetValue())
	return err
}

func (s grpcStub) close() {
	_ = s.calls.Close()
	_ = s.transfers.Close()
}
