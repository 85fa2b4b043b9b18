package protocol_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/blockd/blockd/internal/testkit/vectors"
	"github.com/blockd/blockd/protocol"
)

type parser[M protocol.Message] interface {
	*M
	Parse(head []byte) error
}

func parseAs[M protocol.Message, P parser[M]](head []byte) (protocol.Message, error) {
	var m M
	err := P(&m).Parse(head)
	return m, err
}

var parsers = []func([]byte) (protocol.Message, error){
	protocol.TypeChunkFetchRequest:      parseAs[protocol.ChunkFetchRequest],
	protocol.TypeChunkFetchSuccess:      parseAs[protocol.ChunkFetchSuccess],
	protocol.TypeChunkFetchFailure:      parseAs[protocol.ChunkFetchFailure],
	protocol.TypeRPCRequest:             parseAs[protocol.RPCRequest],
	protocol.TypeRPCResponse:            parseAs[protocol.RPCResponse],
	protocol.TypeRPCFailure:             parseAs[protocol.RPCFailure],
	protocol.TypeStreamRequest:          parseAs[protocol.StreamRequest],
	protocol.TypeStreamResponse:         parseAs[protocol.StreamResponse],
	protocol.TypeStreamFailure:          parseAs[protocol.StreamFailure],
	protocol.TypeOneWayMessage:          parseAs[protocol.OneWayMessage],
	protocol.TypeUploadStream:           parseAs[protocol.UploadStream],
	protocol.TypeMergedBlockMetaRequest: parseAs[protocol.MergedBlockMetaRequest],
	protocol.TypeMergedBlockMetaSuccess: parseAs[protocol.MergedBlockMetaSuccess],
}

// fromVector builds a message and its body from a vector's fields, without looking at its bytes.
func fromVector(v vectors.Message) (m protocol.Message, body []byte) {
	str := func(name string) string { return vectors.Field[string](v, name) }
	i32 := func(name string) int32 { return vectors.Field[int32](v, name) }
	i64 := func(name string) int64 { return int64(vectors.Field[vectors.Int64](v, name)) }
	chunk := func() protocol.ChunkID { return protocol.ChunkID{Stream: i64("streamId"), Index: i32("chunkIndex")} }
	if _, ok := v.Fields["body"]; ok {
		body = vectors.Field[vectors.Hex](v, "body")
	}
	size := int64(len(body))

	switch v.Type {
	case "ChunkFetchRequest":
		m = protocol.ChunkFetchRequest{Chunk: chunk()}
	case "ChunkFetchSuccess":
		m = protocol.ChunkFetchSuccess{Chunk: chunk(), BodySize: size}
	case "ChunkFetchFailure":
		m = protocol.ChunkFetchFailure{Chunk: chunk(), Error: str("error")}
	case "RpcRequest":
		m = protocol.RPCRequest{ID: i64("requestId"), BodySize: size}
	case "RpcResponse":
		m = protocol.RPCResponse{ID: i64("requestId"), BodySize: size}
	case "RpcFailure":
		m = protocol.RPCFailure{ID: i64("requestId"), Error: str("error")}
	case "StreamRequest":
		m = protocol.StreamRequest{Name: str("streamId")}
	case "StreamResponse":
		m = protocol.StreamResponse{Name: str("streamId"), BodySize: i64("byteCount")}
	case "StreamFailure":
		m = protocol.StreamFailure{Name: str("streamId"), Error: str("error")}
	case "OneWayMessage":
		m = protocol.OneWayMessage{BodySize: size}
	case "UploadStream":
		m = protocol.UploadStream{ID: i64("requestId"), Meta: vectors.Field[vectors.Hex](v, "meta"), BodySize: i64("byteCount")}
	case "MergedBlockMetaRequest":
		m = protocol.MergedBlockMetaRequest{
			ID: i64("requestId"), AppID: str("appId"),
			ShuffleID: i32("shuffleId"), ShuffleMergeID: i32("shuffleMergeId"), ReduceID: i32("reduceId"),
		}
	case "MergedBlockMetaSuccess":
		m = protocol.MergedBlockMetaSuccess{ID: i64("requestId"), NumChunks: i32("numChunks"), BodySize: size}
	}
	return m, body
}

func withFrameLength(head []byte, length int) []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(length)), head[protocol.LengthSize:]...)
}

func wantMalformed(t *testing.T, err error, mention string) {
	t.Helper()
	if !errors.Is(err, protocol.ErrMalformed) || !strings.Contains(err.Error(), mention) {
		t.Errorf("got error %v, want ErrMalformed with %q", err, mention)
	}
}

func TestVectors(t *testing.T) {
	seen := map[protocol.Type]bool{}
	for _, v := range vectors.Transport() {
		t.Run(v.Name, func(t *testing.T) {
			want, body := fromVector(v)
			seen[want.Type()] = true
			if want.Type() != protocol.Type(v.TypeID) || want.Type().String() != v.Type {
				t.Errorf("type is %d %[1]s, want %d %s", want.Type(), v.TypeID, v.Type)
			}
			if got := append(want.Append(nil), body...); !bytes.Equal(got, v.Bytes) {
				t.Errorf("Append:\n got %x\nwant %x", got, v.Bytes)
			}
			prefix, err := protocol.ParsePrefix(v.Bytes[:protocol.PrefixSize])
			if err != nil || prefix.HeadLength != int64(len(v.Bytes)-len(body)) {
				t.Fatalf("ParsePrefix = %+v, %v", prefix, err)
			}
			if got, err := parsers[prefix.Type](v.Bytes[:prefix.HeadLength]); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("Parse = %+v, %v, want %+v", got, err, want)
			}
		})
	}
	if len(seen) != len(parsers) {
		t.Errorf("the vectors cover %d of %d types", len(seen), len(parsers))
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	for _, v := range vectors.Transport() {
		t.Run(v.Name, func(t *testing.T) {
			m, _ := fromVector(v)
			head := m.Append(nil)
			for n := range len(head) {
				_, err := parsers[m.Type()](head[:n:n])
				wantMalformed(t, err, "frame")
				if n >= protocol.PrefixSize {
					// A frame length that admits to the cut leaves it to the fields to notice.
					_, err = parsers[m.Type()](withFrameLength(head[:n], n))
					wantMalformed(t, err, v.Type)
				}
			}
		})
	}
}

func TestParseRefusesOtherTypes(t *testing.T) {
	for _, v := range vectors.Transport() {
		for other, parse := range parsers {
			if other != int(v.TypeID) {
				_, err := parse(v.Bytes)
				wantMalformed(t, err, "type: is "+v.Type)
			}
		}
	}
}

func TestBytesAfterTheLastFieldAreIgnored(t *testing.T) {
	for _, v := range vectors.Transport() {
		want, _ := fromVector(v)
		head := append(want.Append(nil), "extra"...)
		head = withFrameLength(head, len(head))
		if prefix, _ := protocol.ParsePrefix(head); prefix.HeadLength < prefix.FrameLength {
			continue // in this type, such bytes are the body
		}
		if got, err := parsers[want.Type()](head); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: Parse = %+v, %v, want %+v", v.Name, got, err, want)
		}
	}
}

func TestRedundantBodySizeIsIgnored(t *testing.T) {
	for _, want := range []protocol.Message{
		protocol.RPCRequest{ID: 1, BodySize: 5}, protocol.RPCResponse{ID: 1, BodySize: 5}, protocol.OneWayMessage{BodySize: 5},
	} {
		head := want.Append(nil)
		copy(head[len(head)-4:], "\xff\xff\xff\xff")
		if got, err := parsers[want.Type()](head); err != nil || got != want {
			t.Errorf("Parse = %+v, %v, want %+v", got, err, want)
		}
	}
}

func TestErrorsNameMessageAndField(t *testing.T) {
	patched := func(m protocol.Message, fieldOffset int, count string) []byte {
		head := m.Append(nil)
		copy(head[protocol.PrefixSize+fieldOffset:], count)
		return head
	}
	for mention, head := range map[string][]byte{
		"StreamResponse: byteCount: -1 is negative":      protocol.StreamResponse{BodySize: -1}.Append(nil),
		"UploadStream: byteCount: -1 is negative":        protocol.UploadStream{BodySize: -1}.Append(nil),
		"UploadStream: meta: a count of 2147483647":      patched(protocol.UploadStream{}, 8, "\x7f\xff\xff\xff"),
		"StreamRequest: streamId: a count of -1":         patched(protocol.StreamRequest{}, 0, "\xff\xff\xff\xff"),
		"RpcFailure: error: a count of 3":                patched(protocol.RPCFailure{Error: "no"}, 8, "\x00\x00\x00\x03"),
		"MergedBlockMetaRequest: reduceId: is cut short": patched(protocol.MergedBlockMetaRequest{}, 8, "\x00\x00\x00\x01"),
	} {
		_, err := parsers[head[protocol.LengthSize]](head)
		wantMalformed(t, err, mention)
	}
}

func TestFailedParseChangesNothing(t *testing.T) {
	want := protocol.StreamResponse{Name: "old", BodySize: 1}
	m := want
	if err := m.Parse(protocol.StreamResponse{Name: "new", BodySize: -1}.Append(nil)); err == nil || m != want {
		t.Errorf("after error %v the message is %+v, want %+v", err, m, want)
	}
}

func TestIsRequest(t *testing.T) {
	var got []string
	for i := range 256 {
		if typ := protocol.Type(i); typ.IsRequest() {
			got = append(got, typ.String())
		}
	}
	want := []string{"ChunkFetchRequest", "RpcRequest", "StreamRequest", "OneWayMessage", "UploadStream", "MergedBlockMetaRequest"}
	if !slices.Equal(got, want) {
		t.Errorf("requests are %v, want %v", got, want)
	}
}

func drawMessages(t *rapid.T) []protocol.Message {
	id, chunk := rapid.Int64().Draw(t, "id"), rapid.Make[protocol.ChunkID]().Draw(t, "chunk")
	name, text := rapid.String().Draw(t, "name"), string(rapid.SliceOf(rapid.Byte()).Draw(t, "text"))
	numbers := rapid.SliceOfN(rapid.Int32(), 3, 3).Draw(t, "numbers")
	inFrame := rapid.Int64Range(0, protocol.MaxChunkSize).Draw(t, "size in frame")
	afterFrame := rapid.Int64Min(0).Draw(t, "size after frame")
	return []protocol.Message{
		protocol.ChunkFetchRequest{Chunk: chunk},
		protocol.ChunkFetchSuccess{Chunk: chunk, BodySize: inFrame},
		protocol.ChunkFetchFailure{Chunk: chunk, Error: text},
		protocol.RPCRequest{ID: id, BodySize: inFrame},
		protocol.RPCResponse{ID: id, BodySize: inFrame},
		protocol.RPCFailure{ID: id, Error: text},
		protocol.StreamRequest{Name: name},
		protocol.StreamResponse{Name: name, BodySize: afterFrame},
		protocol.StreamFailure{Name: name, Error: text},
		protocol.OneWayMessage{BodySize: inFrame},
		protocol.UploadStream{ID: id, Meta: append([]byte(nil), text...), BodySize: afterFrame},
		protocol.MergedBlockMetaRequest{ID: id, AppID: name, ShuffleID: numbers[0], ShuffleMergeID: numbers[1], ReduceID: numbers[2]},
		protocol.MergedBlockMetaSuccess{ID: id, NumChunks: numbers[0], BodySize: inFrame},
	}
}

// Heads appended to one buffer come apart again by their prefixes alone.
func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		messages := drawMessages(t)
		var b []byte
		for _, m := range messages {
			b = m.Append(b)
		}
		for _, want := range messages {
			prefix, err := protocol.ParsePrefix(b)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := parsers[prefix.Type](b[:prefix.HeadLength]); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("Parse = %+v, %v, want %+v", got, err, want)
			}
			b = b[prefix.HeadLength:]
		}
		if len(b) > 0 {
			t.Fatalf("%d bytes are left over", len(b))
		}
	})
}

// FuzzParse gives each input to the parsers of all thirteen messages.
func FuzzParse(f *testing.F) {
	for _, v := range vectors.Transport() {
		f.Add([]byte(v.Bytes))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, parse := range parsers {
			m, err := parse(b)
			if err != nil {
				wantMalformed(t, err, "")
				continue
			}
			head := m.Append(nil)
			if again, err := parse(head); err != nil || !reflect.DeepEqual(again, m) || len(head) > len(b) {
				t.Errorf("%+v became %x, then %+v, %v", m, head, again, err)
			}
		}
	})
}
