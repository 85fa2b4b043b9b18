package blockmsg_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"pgregory.net/rapid"

	"github.com/blockd/blockd/internal/testkit/vectors"
	"github.com/blockd/blockd/protocol/blockmsg"
)

// bitmapOf adds members one by one, so that the result has no runs yet.
func bitmapOf(ranges ...[3]uint32) *roaring.Bitmap {
	b := roaring.New()
	for _, r := range ranges {
		for member := r[0]; member < r[1]; member += r[2] {
			b.Add(member)
		}
	}
	return b
}

// drawBitmap mixes arrays, runs and bitsets, on either side of the four containers that change the header.
func drawBitmap(t *rapid.T) *roaring.Bitmap {
	b := roaring.New()
	for range rapid.IntRange(0, 6).Draw(t, "ranges") {
		start := rapid.Uint32Max(1<<31).Draw(t, "start")
		span := rapid.SampledFrom([]uint32{1, 3, 4, 100, 9000}).Draw(t, "span")
		b.Or(bitmapOf([3]uint32{start, start + span, rapid.Uint32Range(1, 3).Draw(t, "step")}))
	}
	return b
}

func unhex(t *testing.T, s string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestBitmapVectors(t *testing.T) {
	for _, v := range vectors.Bitmaps() {
		t.Run(v.Name, func(t *testing.T) {
			want := bitmapOf(v.Ranges...)
			b := blockmsg.AppendBitmap(nil, want)
			sum := sha256.Sum256(b)
			if len(b) != v.Length || !bytes.Equal(b, v.Bytes) && !bytes.Equal(sum[:], v.SHA256) {
				t.Fatalf("got %d bytes %.64x, want %d bytes %x%x", len(b), b, v.Length, v.Bytes, v.Prefix)
			}
			// The second of two is found only if the first one's end was.
			got, err := blockmsg.ParseBitmaps(slices.Concat(b, b), 2)
			if err != nil || !slices.EqualFunc(got, []*roaring.Bitmap{want, want}, sameMembers) {
				t.Errorf("ParseBitmaps = %v, %v", got, err)
			}
			for n := range len(b) {
				_, err := blockmsg.ParseBitmaps(b[:n:n], 1)
				wantMalformed(t, err, "bitmaps")
			}
		})
	}
}

func TestAppendBitmapOptimisesACopy(t *testing.T) {
	b := bitmapOf([3]uint32{0, 1000, 1})
	before := b.GetSerializedSizeInBytes()
	encoded := blockmsg.AppendBitmap(nil, b)
	if after := b.GetSerializedSizeInBytes(); after != before || uint64(len(encoded)) >= before {
		t.Errorf("a bitmap of %d bytes was encoded in %d and now has %d", before, len(encoded), after)
	}
}

// manyRuns encodes one container with n runs, each of three members.
func manyRuns(n int) []byte {
	b := binary.LittleEndian.AppendUint16([]byte{0x3b, 0x30, 0, 0, 1, 0, 0}, uint16(3*n-1))
	b = binary.LittleEndian.AppendUint16(b, uint16(n))
	for i := range n {
		b = append(binary.LittleEndian.AppendUint16(b, uint16(4*i)), 2, 0)
	}
	return b
}

func TestMostRunsThatOptimisingLeaves(t *testing.T) {
	b := manyRuns(2047)
	got, err := blockmsg.ParseBitmaps(b, 1)
	if err != nil || !bytes.Equal(blockmsg.AppendBitmap(nil, got[0]), b) {
		t.Errorf("the bitmap did not survive: %v", err)
	}
}

func TestInvalidBitmapsAreRefused(t *testing.T) {
	for name, b := range map[string][]byte{
		"wrong cookie":        unhex(t, "3c300000 00000000"),
		"too many containers": unhex(t, "3a300000 01000100"),
		"unsorted members":    unhex(t, "3a300000 01000000 00000100 10000000 0500 0100"),
		"unsorted keys":       unhex(t, "3a300000 02000000 01000000 00000000 18000000 1a000000 0000 0000"),
		"no runs":             unhex(t, "3b300000 01 00000000 0000"),
		"overlapping runs":    unhex(t, "3b300000 01 00001300 0200 00000900 05000900"),
		"run past the end":    unhex(t, "3b300000 01 00000900 0100 ffff0900"),
		"miscounted bitset":   append(unhex(t, "3a300000 01000000 00000010 10000000"), make([]byte, 8192)...),
		"too many runs":       manyRuns(2049),
	} {
		t.Run(name, func(t *testing.T) {
			_, err := blockmsg.ParseBitmaps(b, 1)
			wantMalformed(t, err, "bitmaps")
		})
	}
}

func FuzzParseBitmaps(f *testing.F) {
	for _, v := range vectors.Bitmaps() {
		f.Add(blockmsg.AppendBitmap(nil, bitmapOf(v.Ranges...)), int32(1))
	}
	f.Fuzz(func(t *testing.T, b []byte, count int32) {
		bitmaps, err := blockmsg.ParseBitmaps(b, count)
		if err != nil {
			wantMalformed(t, err, "bitmaps")
			return
		}
		var encoded []byte
		for _, bitmap := range bitmaps {
			encoded = blockmsg.AppendBitmap(encoded, bitmap)
		}
		if again, err := blockmsg.ParseBitmaps(encoded, count); err != nil || !slices.EqualFunc(again, bitmaps, sameMembers) {
			t.Errorf("%v became %v, %v", bitmaps, again, err)
		}
	})
}

// BenchmarkParseBitmapOfMostRuns is the slowest input for its size.
func BenchmarkParseBitmapOfMostRuns(b *testing.B) {
	encoded := manyRuns(2047)
	b.SetBytes(int64(len(encoded)))
	for b.Loop() {
		if _, err := blockmsg.ParseBitmaps(encoded, 1); err != nil {
			b.Fatal(err)
		}
	}
}
