package envelope

import (
	"fmt"

	"github.com/blockd/blockd/protocol/internal/wire"
)

// Header is one piece of context.
//
//	headers: i32 count, then str key, str value for each
type Header struct{ Key, Value string }

// CheckHeaders reports whether headers fit in an envelope.
func CheckHeaders(headers []Header) error {
	size := 0
	for _, h := range headers {
		size += len(h.Key) + len(h.Value)
	}
	if len(headers) > MaxHeaders || size > MaxHeaderBytes {
		return fmt.Errorf("%d headers of %d bytes are over the limit of %d and %d bytes",
			len(headers), size, MaxHeaders, MaxHeaderBytes)
	}
	return nil
}

func appendHeaders(dst []byte, headers []Header) []byte {
	dst = wire.AppendInt32(dst, int32(len(headers)))
	for _, h := range headers {
		dst = wire.AppendString(wire.AppendString(dst, h.Key), h.Value)
	}
	return dst
}

func parseHeaders(r *wire.Reader) []Header {
	count := r.Count("headers", 8)
	if count > MaxHeaders {
		r.Fail("headers", "there are too many")
		return nil
	}
	headers := wire.MakeSlice[Header](count)
	room := MaxHeaderBytes
	for i := range headers {
		h := &headers[i]
		h.Key = text(r, "header key", room)
		h.Value = text(r, "header value", room-len(h.Key))
		room -= len(h.Key) + len(h.Value)
	}
	return headers
}

// Content is a request or a reply as its method encodes it.
//
//	i32 rawSize, bytes data
type Content struct {
	// RawSize is 0 if Data is as it was, and else its size before zstd.
	RawSize int32
	Data    []byte
}

func (c Content) append(dst []byte) []byte {
	return append(wire.AppendInt32(wire.AppendInt32(dst, c.RawSize), int32(len(c.Data))), c.Data...)
}

func parseContent(r *wire.Reader) Content {
	c := Content{r.Int32("rawSize"), r.Bytes("data")}
	if c.RawSize < 0 {
		r.Fail("rawSize", "it is negative")
	}
	return c
}

func text(r *wire.Reader, field string, limit int) string {
	b := r.Bytes(field)
	if len(b) > limit {
		r.Fail(field, "it is too long")
		return ""
	}
	return string(b)
}
