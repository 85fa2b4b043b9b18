package protocol_test

import (
	"testing"

	"github.com/blockd/blockd/internal/testkit/vectors"
	"github.com/blockd/blockd/protocol"
)

var someChunk = protocol.ChunkID{Stream: 1234567890000, Index: 3}

func TestAppendDoesNotAllocate(t *testing.T) {
	buf := make([]byte, 0, 256)
	for _, v := range vectors.Transport() {
		m, _ := fromVector(v)
		if n := testing.AllocsPerRun(10, func() { m.Append(buf) }); n != 0 {
			t.Errorf("%s: %v allocations", v.Name, n)
		}
	}
}

func TestParseAllocatesOnlyStrings(t *testing.T) {
	type parsable interface {
		protocol.Message
		Parse(head []byte) error
	}
	for m, want := range map[parsable]float64{
		&protocol.ChunkFetchRequest{Chunk: someChunk}:              0,
		&protocol.ChunkFetchSuccess{Chunk: someChunk, BodySize: 9}: 0,
		&protocol.RPCRequest{ID: 1, BodySize: 9}:                   0,
		&protocol.RPCResponse{ID: 1, BodySize: 9}:                  0,
		&protocol.OneWayMessage{BodySize: 9}:                       0,
		&protocol.MergedBlockMetaSuccess{ID: 1, BodySize: 9}:       0,
		&protocol.UploadStream{Meta: []byte("meta")}:               0,
		&protocol.StreamResponse{Name: "7_0"}:                      1,
		&protocol.StreamFailure{Name: "7_0", Error: "gone"}:        2,
	} {
		head := m.Append(nil)
		var err error
		if got := testing.AllocsPerRun(10, func() { err = m.Parse(head) }); err != nil || got != want {
			t.Errorf("%s: %v allocations and error %v, want %v", m.Type(), got, err, want)
		}
	}
}

func BenchmarkParsePrefix(b *testing.B) {
	head := protocol.ChunkFetchRequest{Chunk: someChunk}.Append(nil)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := protocol.ParsePrefix(head); err != nil {
			b.Fatal(err)
		}
	}
}

// The next four call concrete methods, as a connection does: a shared helper would time an indirect call too.

func BenchmarkAppendChunkFetchRequest(b *testing.B) {
	m, buf := protocol.ChunkFetchRequest{Chunk: someChunk}, make([]byte, 0, 64)
	b.ReportAllocs()
	for b.Loop() {
		buf = m.Append(buf[:0])
	}
}

func BenchmarkAppendChunkFetchSuccess(b *testing.B) {
	m, buf := protocol.ChunkFetchSuccess{Chunk: someChunk, BodySize: 4096}, make([]byte, 0, 64)
	b.ReportAllocs()
	for b.Loop() {
		buf = m.Append(buf[:0])
	}
}

func BenchmarkParseChunkFetchRequest(b *testing.B) {
	m := protocol.ChunkFetchRequest{Chunk: someChunk}
	head := m.Append(nil)
	b.ReportAllocs()
	for b.Loop() {
		if err := m.Parse(head); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkParseChunkFetchSuccess(b *testing.B) {
	m := protocol.ChunkFetchSuccess{Chunk: someChunk, BodySize: 4096}
	head := m.Append(nil)
	b.ReportAllocs()
	for b.Loop() {
		if err := m.Parse(head); err != nil {
			b.Fatal(err)
		}
	}
}
