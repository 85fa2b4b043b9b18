package rpc

import (
	"io"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

func init() { encoding.RegisterCodecV2(rawCodec{encoding.GetCodecV2(proto.Name)}) }

// rawCodec passes grpc-go's own buffers through. That saves a copy of each piece on the server,
// and two copies and an allocation on the client.
type rawCodec struct{ others encoding.CodecV2 }

func (rawCodec) Name() string { return "raw" }

func (c rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	if piece, ok := v.(mem.Buffer); ok {
		return mem.BufferSlice{piece}, nil
	}
	return c.others.Marshal(v)
}

func (c rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	if piece, ok := v.(*mem.BufferSlice); ok {
		data.Ref()
		*piece = data
		return nil
	}
	return c.others.Unmarshal(data, v)
}

func sendRawPieces(stream grpc.ServerStream, file *os.File, size int64) error {
	pool := mem.DefaultBufferPool()
	for at := int64(0); at < size; at += grpcPiece {
		piece := pool.Get(int(min(grpcPiece, size-at)))
		if _, err := file.ReadAt(*piece, at); err != nil {
			return err
		}
		if err := stream.SendMsg(mem.NewBuffer(piece, pool)); err != nil {
			return err
		}
	}
	return nil
}

func receiveRawPiece(stream grpc.ClientStream, to io.Writer) error {
	var piece mem.BufferSlice
	if err := stream.RecvMsg(&piece); err != nil {
		return err
	}
	defer piece.Free()
	for _, part := range piece {
		if _, err := to.Write(part.ReadOnlyData()); err != nil {
			return err
		}
	}
	return nil
}
