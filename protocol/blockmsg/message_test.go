package blockmsg_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"pgregory.net/rapid"

	"github.com/blockd/blockd/internal/testkit/vectors"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/protocol/blockmsg"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless the command line names another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// emptyMessages returns one message of each type, in the order of their ids.
func emptyMessages() []blockmsg.Message {
	return []blockmsg.Message{
		&blockmsg.OpenBlocks{}, &blockmsg.UploadBlock{}, &blockmsg.RegisterExecutor{}, &blockmsg.StreamHandle{},
		&blockmsg.RegisterDriver{}, &blockmsg.ShuffleServiceHeartbeat{}, &blockmsg.UploadBlockStream{},
		&blockmsg.RemoveBlocks{}, &blockmsg.BlocksRemoved{}, &blockmsg.FetchShuffleBlocks{},
		&blockmsg.GetLocalDirsForExecutors{}, &blockmsg.LocalDirsForExecutors{}, &blockmsg.PushBlockStream{},
		&blockmsg.FinalizeShuffleMerge{}, &blockmsg.MergeStatuses{}, &blockmsg.FetchShuffleBlockChunks{},
		&blockmsg.DiagnoseCorruption{}, &blockmsg.CorruptionCause{}, &blockmsg.BlockPushReturnCode{},
		&blockmsg.RemoveShuffleMerge{},
	}
}

// fromVector builds a message from a vector's fields, without looking at its bytes.
// The struct's field names are Spark's, but for case.
func fromVector(v vectors.Message) blockmsg.Message {
	m := emptyMessages()[v.TypeID]
	for name := range v.Fields {
		field := reflect.ValueOf(m).Elem().FieldByNameFunc(func(s string) bool { return strings.EqualFold(s, name) })
		switch p := field.Addr().Interface().(type) {
		case *string:
			*p = vectors.Field[string](v, name)
		case *bool:
			*p = vectors.Field[bool](v, name)
		case *int32:
			*p = vectors.Field[int32](v, name)
		case *int64:
			*p = int64(vectors.Field[vectors.Int64](v, name))
		case *blockmsg.Cause, *blockmsg.PushCode:
			field.SetUint(vectors.Field[uint64](v, name))
		case *[]byte:
			*p = vectors.Field[vectors.Hex](v, name)
		case *[]string:
			*p = append(*p, vectors.Field[[]string](v, name)...)
		case *[]int32:
			*p = append(*p, vectors.Field[[]int32](v, name)...)
		case *[]int64:
			for _, n := range vectors.Field[[]vectors.Int64](v, name) {
				*p = append(*p, int64(n))
			}
		case *blockmsg.Lists:
			for _, list := range vectors.Field[[][]int32](v, name) {
				p.Add(list...)
			}
		case *[]*roaring.Bitmap:
			for _, members := range vectors.Field[[][]uint32](v, name) {
				*p = append(*p, roaring.BitmapOf(members...))
			}
		}
	}
	return m
}

// equal compares bitmaps by their members, since a set has several representations.
func equal(a, b blockmsg.Message) bool {
	x, xOK := a.(*blockmsg.MergeStatuses)
	y, yOK := b.(*blockmsg.MergeStatuses)
	if !xOK || !yOK {
		return reflect.DeepEqual(a, b)
	}
	xRest, yRest := *x, *y
	xRest.Bitmaps, yRest.Bitmaps = nil, nil
	return reflect.DeepEqual(xRest, yRest) && slices.EqualFunc(x.Bitmaps, y.Bitmaps, sameMembers)
}

func sameMembers(a, b *roaring.Bitmap) bool { return a.Equals(b) }

func wantMalformed(t *testing.T, err error, mention string) {
	t.Helper()
	if !errors.Is(err, protocol.ErrMalformed) || !strings.Contains(err.Error(), mention) {
		t.Errorf("got error %v, want ErrMalformed with %q", err, mention)
	}
}

func TestVectors(t *testing.T) {
	seen := map[blockmsg.Type]bool{}
	for _, v := range vectors.Block() {
		t.Run(v.Name, func(t *testing.T) {
			want := fromVector(v)
			seen[want.Type()] = true
			if got := want.Type().String(); got != v.Type {
				t.Errorf("type is %s, want %s", got, v.Type)
			}
			if got := want.Append(nil); !bytes.Equal(got, v.Bytes) {
				t.Errorf("Append:\n got %x\nwant %x", got, v.Bytes)
			}
			for _, trailer := range []string{"", "ignored"} {
				if got, err := blockmsg.Parse(slices.Concat(v.Bytes, []byte(trailer))); err != nil || !equal(got, want) {
					t.Errorf("Parse with trailer %q = %+v, %v, want %+v", trailer, got, err, want)
				}
			}
		})
	}
	if len(seen) != len(emptyMessages()) {
		t.Errorf("the vectors cover only %d types", len(seen))
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	_, err := blockmsg.Parse(nil)
	wantMalformed(t, err, "type: is missing")
	for _, v := range vectors.Block() {
		for n := 1; n < len(v.Bytes); n++ {
			m, err := blockmsg.Parse(v.Bytes[:n:n])
			named := false
			for field := range v.Fields {
				named = named || strings.Contains(fmt.Sprint(err), v.Type+": "+field+": ")
			}
			if m != nil || !errors.Is(err, protocol.ErrMalformed) || !named {
				t.Errorf("%s cut to %d bytes: Parse = %v, %v, want ErrMalformed with message and field", v.Name, n, m, err)
			}
		}
	}
}

func TestOnlyByteFieldsAliasTheInput(t *testing.T) {
	for _, v := range vectors.Block() {
		b := slices.Clone(v.Bytes)
		m, err := blockmsg.Parse(b)
		if err != nil {
			t.Fatal(err)
		}
		clear(b)
		_, hasBytes := v.Fields["metadata"]
		wantChange := hasBytes && len(vectors.Field[vectors.Hex](v, "metadata")) > 0
		if changed := !equal(m, fromVector(v)); changed != wantChange {
			t.Errorf("%s: changed with its input: %t, want %t", v.Name, changed, wantChange)
		}
	}
}

func TestInconsistentMessagesAreRefused(t *testing.T) {
	one, bitmaps := []string{"a"}, []*roaring.Bitmap{roaring.New()}
	for mention, m := range map[string]blockmsg.Message{
		"reduceIds: has 0 entries, but mapIds has 1":   &blockmsg.FetchShuffleBlocks{MapIDs: []int64{1}},
		"chunkIds: has 0 entries, but reduceIds has 1": &blockmsg.FetchShuffleBlockChunks{ReduceIDs: []int32{1}},
		"reduceIds: has 0 entries, but bitmaps has 1":  &blockmsg.MergeStatuses{Bitmaps: bitmaps, Sizes: []int64{1}},
		"sizes: has 0 entries, but bitmaps has 1":      &blockmsg.MergeStatuses{Bitmaps: bitmaps, ReduceIDs: []int32{1}},
		"numLocalDirsByExec: has 0 entries":            &blockmsg.LocalDirsForExecutors{ExecIDs: one},
		"numLocalDirsByExec: -1 is negative":           &blockmsg.LocalDirsForExecutors{ExecIDs: []string{"1", "2"}, NumLocalDirsByExec: []int32{-1, 1}},
		"numLocalDirsByExec adds up to 2":              &blockmsg.LocalDirsForExecutors{ExecIDs: one, NumLocalDirsByExec: []int32{2}, AllLocalDirs: one},
		"cause: 5 is unknown":                          &blockmsg.CorruptionCause{Cause: 5},
		"returnCode: 5 is unknown":                     &blockmsg.BlockPushReturnCode{ReturnCode: 5},
	} {
		_, err := blockmsg.Parse(m.Append(nil))
		wantMalformed(t, err, mention)
	}
	_, err := blockmsg.Parse([]byte{20})
	wantMalformed(t, err, "type: 20 is unknown")
}

func TestAnyNonZeroByteIsTrue(t *testing.T) {
	want := &blockmsg.FetchShuffleBlocks{BatchFetchEnabled: true}
	b := want.Append(nil)
	b[len(b)-1] = 0x80
	if got, err := blockmsg.Parse(b); err != nil || !equal(got, want) {
		t.Errorf("Parse = %+v, %v, want %+v", got, err, want)
	}
}

func TestNames(t *testing.T) {
	for value, want := range map[fmt.Stringer]string{
		blockmsg.CauseDiskIssue:                    "DISK_ISSUE",
		blockmsg.CauseNetworkIssue:                 "NETWORK_ISSUE",
		blockmsg.CauseUnknownIssue:                 "UNKNOWN_ISSUE",
		blockmsg.CauseChecksumVerifyPass:           "CHECKSUM_VERIFY_PASS",
		blockmsg.CauseUnsupportedChecksumAlgorithm: "UNSUPPORTED_CHECKSUM_ALGORITHM",
		blockmsg.PushSuccess:                       "SUCCESS",
		blockmsg.PushTooLate:                       "TOO_LATE_BLOCK_PUSH",
		blockmsg.PushCollision:                     "BLOCK_APPEND_COLLISION_DETECTED",
		blockmsg.PushStale:                         "STALE_BLOCK_PUSH",
		blockmsg.PushTooOldAttempt:                 "TOO_OLD_ATTEMPT_PUSH",
		blockmsg.Cause(5):                          "Cause(5)",
		blockmsg.Type(20):                          "Type(20)",
	} {
		if got := value.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// drawSlice gives nil for n = 0, as Parse does.
func drawSlice[T any](t *rapid.T, element *rapid.Generator[T], n int) []T {
	return append([]T(nil), rapid.SliceOfN(element, n, n).Draw(t, "slice")...)
}

// drawFields fills m. Its arrays get one length, since those of one message are parallel.
func drawFields(t *rapid.T, m blockmsg.Message) {
	n := rapid.IntRange(0, 4).Draw(t, "length")
	for field, value := range reflect.ValueOf(m).Elem().Fields() {
		switch p := value.Addr().Interface().(type) {
		case *string:
			*p = rapid.String().Draw(t, field.Name)
		case *bool:
			*p = rapid.Bool().Draw(t, field.Name)
		case *int32:
			*p = rapid.Int32().Draw(t, field.Name)
		case *int64:
			*p = rapid.Int64().Draw(t, field.Name)
		case *blockmsg.Cause, *blockmsg.PushCode:
			value.SetUint(rapid.Uint64Max(4).Draw(t, field.Name))
		case *[]byte:
			*p = drawSlice(t, rapid.Byte(), n)
		case *[]string:
			*p = drawSlice(t, rapid.String(), n)
		case *[]int32:
			*p = drawSlice(t, rapid.Int32(), n)
		case *[]int64:
			*p = drawSlice(t, rapid.Int64(), n)
		case *blockmsg.Lists:
			for _, list := range drawSlice(t, rapid.SliceOf(rapid.Int32()), n) {
				p.Add(list...)
			}
		case *[]*roaring.Bitmap:
			*p = drawSlice(t, rapid.Custom(drawBitmap), n)
		default:
			t.Fatalf("cannot draw %s", field.Type)
		}
	}
	if dirs, ok := m.(*blockmsg.LocalDirsForExecutors); ok {
		clear(dirs.NumLocalDirsByExec)
		for range dirs.AllLocalDirs {
			dirs.NumLocalDirsByExec[rapid.IntRange(0, n-1).Draw(t, "owner")]++
		}
	}
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, want := range emptyMessages() {
			drawFields(t, want)
			b, kept := bytes.CutPrefix(want.Append([]byte("kept")), []byte("kept"))
			if got, err := blockmsg.Parse(b); !kept || err != nil || !equal(got, want) {
				t.Fatalf("Parse(%x) = %+v, %v, want %+v", b, got, err, want)
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, v := range vectors.Block() {
		f.Add([]byte(v.Bytes))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		m, err := blockmsg.Parse(b)
		if err != nil {
			wantMalformed(t, err, "")
			return
		}
		if again, err := blockmsg.Parse(m.Append(nil)); err != nil || !equal(again, m) {
			t.Errorf("%+v became %+v, %v", m, again, err)
		}
	})
}
