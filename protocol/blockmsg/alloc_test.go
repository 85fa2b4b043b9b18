package blockmsg_test

import (
	"encoding/binary"
	"runtime"
	"slices"
	"testing"

	"github.com/blockd/blockd/internal/testkit/vectors"
	"github.com/blockd/blockd/protocol/blockmsg"
)

// allocatedBy returns the least of a few tries, since the count includes the runtime's own allocations.
func allocatedBy(f func()) uint64 {
	var tries [3]uint64
	for i := range tries {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		f()
		runtime.ReadMemStats(&after)
		tries[i] = after.TotalAlloc - before.TotalAlloc
	}
	return slices.Min(tries[:])
}

// A large number at every offset of a message is, sooner or later, each of its lengths and counts.
func TestDeclaredSizesAreCheckedBeforeAllocating(t *testing.T) {
	const declared = 1 << 22
	for _, v := range vectors.Block() {
		var inputs [][]byte
		for offset := 1; offset+4 <= len(v.Bytes); offset++ {
			b := slices.Clone(v.Bytes)
			binary.BigEndian.PutUint32(b[offset:], declared)
			inputs = append(inputs, b)
		}
		allocated := allocatedBy(func() {
			for _, b := range inputs {
				_, _ = blockmsg.Parse(b) // some offsets are no count, and parse well
			}
		})
		if allocated >= declared/4 {
			t.Errorf("%s: %d inputs of %d bytes allocated %d", v.Name, len(inputs), len(v.Bytes), allocated)
		}
	}
}

func TestDeclaredBitmapSizesAreCheckedBeforeAllocating(t *testing.T) {
	for name, text := range map[string]string{
		"containers":           "3a300000 00000100",
		"containers with runs": "3b30ffff 00000000",
		"members":              "3a300000 01000000 0000ff0f 10000000",
		"bitset":               "3a300000 01000000 0000ffff 10000000",
		"runs":                 "3b300000 01 0000ffff ff07",
	} {
		b := unhex(t, text)
		var err error
		if allocated := allocatedBy(func() { _, err = blockmsg.ParseBitmaps(b, 1) }); allocated > 4096 {
			t.Errorf("%s: %d bytes allocated %d", name, len(b), allocated)
		}
		wantMalformed(t, err, "cut short")
	}
}

// fetchOf is a reducer's usual request: one partition of each map.
func fetchOf(maps int) *blockmsg.FetchShuffleBlocks {
	m := &blockmsg.FetchShuffleBlocks{AppID: "app-20250101000000-0007", ExecID: "12", ShuffleID: 3}
	for i := range maps {
		m.MapIDs = append(m.MapIDs, int64(i))
		m.ReduceIDs.Add(42)
	}
	return m
}

func TestParsedFetchIsNoLargerThanItsWireForm(t *testing.T) {
	const overhead = 512 // the struct, the reader and two strings
	b := fetchOf(1 << 14).Append(nil)
	var err error
	if allocated := allocatedBy(func() { _, err = blockmsg.Parse(b) }); err != nil || allocated > uint64(len(b))+overhead {
		t.Errorf("%d bytes allocated %d, with error %v", len(b), allocated, err)
	}
}

func BenchmarkParseFetchOf200Maps(b *testing.B) {
	encoded := fetchOf(200).Append(nil)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := blockmsg.Parse(encoded); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkAppendFetchOf200Maps(b *testing.B) {
	m := fetchOf(200)
	buf := m.Append(nil)
	b.ReportAllocs()
	for b.Loop() {
		buf = m.Append(buf[:0])
	}
}
