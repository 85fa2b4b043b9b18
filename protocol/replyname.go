package protocol

import "encoding/binary"

// replyMarker is not valid UTF-8 at the start of a text, so no name of Spark's has it.
const replyMarker = 0xBD

// ReplyName is the name under which a [StreamResponse] answers an RPC, and no
// StreamRequest. It mirrors [UploadStream], and is used only between blockd's
// own ends.
//
//	0xBD, i64 requestId, meta
func ReplyName(id int64, meta []byte) string {
	return string(append(binary.BigEndian.AppendUint64([]byte{replyMarker}, uint64(id)), meta...))
}

// ParseReplyName reads what [ReplyName] writes. meta is not nil.
func ParseReplyName(name string) (id int64, meta []byte, ok bool) {
	const idEnd = 9
	if len(name) < idEnd || name[0] != replyMarker {
		return 0, nil, false
	}
	b := []byte(name)
	return int64(binary.BigEndian.Uint64(b[1:])), b[idEnd:], true
}
