package protocol_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/blockd/blockd/protocol"
)

func TestStreamNameRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[protocol.ChunkID]().Draw(t, "chunk")
		if got, ok := protocol.ParseStreamName(want.StreamName()); !ok || got != want {
			t.Fatalf("ParseStreamName(%q) = %+v, %t", want.StreamName(), got, ok)
		}
	})
}

func TestParseStreamNameRefuses(t *testing.T) {
	for _, name := range []string{"", "_", "1", "1_", "_1", "1_2_3", "a_1", "1_2147483648", "9223372036854775808_0", "/jars/a.jar"} {
		if got, ok := protocol.ParseStreamName(name); ok {
			t.Errorf("ParseStreamName(%q) = %+v", name, got)
		}
	}
}

func FuzzParseStreamName(f *testing.F) {
	f.Add("1234567890000_3")
	f.Fuzz(func(t *testing.T, name string) {
		if chunk, ok := protocol.ParseStreamName(name); ok {
			if again, ok := protocol.ParseStreamName(chunk.StreamName()); !ok || again != chunk {
				t.Errorf("%+v became %+v, %t", chunk, again, ok)
			}
		}
	})
}
