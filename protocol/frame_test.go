package protocol_test

import (
	"encoding/binary"
	"flag"
	"math"
	"testing"

	"github.com/blockd/blockd/internal/testkit/vectors"
	"github.com/blockd/blockd/protocol"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless the command line names another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func prefixOf(length int64, t protocol.Type) []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(length)), byte(t))
}

func TestFrameLengthHasSparksLimits(t *testing.T) {
	for length, ok := range map[int64]bool{
		math.MinInt64: false, -1: false, 0: false, 8: false, 9: true, 2147483654: true, 2147483655: false, math.MaxInt64: false,
	} {
		got, err := protocol.FrameLength(prefixOf(length, 0))
		if !ok {
			wantMalformed(t, err, "is not between 9 and 2147483654")
		} else if err != nil || got != length {
			t.Errorf("FrameLength = %d, %v, want %d", got, err, length)
		}
	}
}

func TestFrameLengthNamesOtherProtocols(t *testing.T) {
	for opening, name := range map[string]string{
		"GET / HTTP/1.1\r\n":               "HTTP",
		"PRI * HTTP/2.0\r\n":               "HTTP",
		"HTTP/1.1 400 Bad Request\r\n":     "HTTP",
		"\x16\x03\x01\x02\x00\x01\x00\x01": "TLS",
		"\x15\x03\x03\x00\x02\x02\x46\x00": "TLS",
	} {
		_, err := protocol.FrameLength([]byte(opening))
		wantMalformed(t, err, name)
	}
}

func TestLargestChunkFillsTheLargestFrame(t *testing.T) {
	got, err := protocol.ParsePrefix(protocol.ChunkFetchSuccess{BodySize: protocol.MaxChunkSize}.Append(nil))
	want := protocol.Prefix{Type: protocol.TypeChunkFetchSuccess, FrameLength: protocol.MaxFrameLength, HeadLength: 21}
	if err != nil || got != want {
		t.Errorf("ParsePrefix = %+v, %v, want %+v", got, err, want)
	}
}

func TestParsePrefixRefuses(t *testing.T) {
	for mention, b := range map[string][]byte{
		"type: 13 is unknown":                prefixOf(100, 13),
		"type: 255 is unknown":               prefixOf(100, 255),
		"ChunkFetchRequest: frameLength: 20": prefixOf(20, protocol.TypeChunkFetchRequest),
		"RpcRequest: frameLength: 9":         prefixOf(9, protocol.TypeRPCRequest),
	} {
		_, err := protocol.ParsePrefix(b)
		wantMalformed(t, err, mention)
	}
}

func FuzzParsePrefix(f *testing.F) {
	for _, v := range vectors.Transport() {
		f.Add([]byte(v.Bytes[:protocol.PrefixSize]))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		p, err := protocol.ParsePrefix(b)
		if err != nil {
			wantMalformed(t, err, "")
			return
		}
		if int(p.Type) >= len(parsers) || p.HeadLength < protocol.PrefixSize || p.HeadLength > p.FrameLength || p.FrameLength > protocol.MaxFrameLength {
			t.Errorf("ParsePrefix accepted %+v", p)
		}
	})
}
