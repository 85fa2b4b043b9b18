package blockmsg

import "github.com/blockd/blockd/protocol/internal/wire"

// UploadBlock gives a block to an executor. A shuffle service refuses it.
//
//	str appId | str execId | str blockId | bytes metadata | bytes blockData
type UploadBlock struct {
	AppID     string
	ExecID    string
	BlockID   string
	Metadata  []byte
	BlockData []byte
}

func (*UploadBlock) Type() Type { return TypeUploadBlock }

func (m *UploadBlock) Append(dst []byte) []byte {
	dst = append(dst, byte(m.Type()))
	dst = wire.AppendString(dst, m.AppID)
	dst = wire.AppendString(dst, m.ExecID)
	dst = wire.AppendString(dst, m.BlockID)
	dst = wire.AppendBytes(dst, m.Metadata)
	return wire.AppendBytes(dst, m.BlockData)
}

func parseUploadBlock(r *wire.Reader) Message {
	return &UploadBlock{
		AppID:     r.String("appId"),
		ExecID:    r.String("execId"),
		BlockID:   r.String("blockId"),
		Metadata:  r.Bytes("metadata"),
		BlockData: r.Bytes("blockData"),
	}
}

// UploadBlockStream is the meta of an upload whose body is a block for an executor.
// A shuffle service refuses it.
//
//	str blockId | bytes metadata
type UploadBlockStream struct {
	BlockID  string
	Metadata []byte
}

func (*UploadBlockStream) Type() Type { return TypeUploadBlockStream }

func (m *UploadBlockStream) Append(dst []byte) []byte {
	dst = append(dst, byte(m.Type()))
	dst = wire.AppendString(dst, m.BlockID)
	return wire.AppendBytes(dst, m.Metadata)
}

func parseUploadBlockStream(r *wire.Reader) Message {
	return &UploadBlockStream{BlockID: r.String("blockId"), Metadata: r.Bytes("metadata")}
}
