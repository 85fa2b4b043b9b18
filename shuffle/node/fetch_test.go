package node_test

import (
	"os"
	"slices"
	"testing"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/protocol/blockmsg"
)

func TestEachWayToFetch(t *testing.T) {
	n, e := start(t)
	large := string(sparkfiles.Content(1, 300<<10))
	e.WriteMap(1, "a", "bb", "", large)
	e.WriteMap(1<<40, "x", "yy")
	e.WriteMap(2, "", "")
	must(t, os.Remove(e.Files.Path(sparkfiles.DataName(0, 2))))
	must(t, e.Files.WriteFile("rdd_3_0", []byte(large)))
	must(t, e.Files.WriteFile("rdd_4_1", nil))

	for name, c := range map[string]struct {
		open blockmsg.Message
		want []string
	}{
		"single blocks":          {fetchBlocks(false, []int64{1, 1 << 40}, []int32{3, 0, 0, 2}, []int32{1}), []string{large, "a", "a", "", "yy"}},
		"batches":                {fetchBlocks(true, []int64{1, 1 << 40, 1}, []int32{1, 4}, []int32{0, 2}, []int32{4, 4}), []string{"bb" + large, "xyy", ""}},
		"maps without reduces":   {fetchBlocks(false, []int64{9, 1, 9, 9, 1, 9}, nil, []int32{0}, nil, nil, []int32{1}, nil), []string{"a", "bb"}},
		"no maps":                {fetchBlocks(false, nil), nil},
		"empty map with no data": {fetchBlocks(false, []int64{2}, []int32{0, 1}), []string{"", ""}},
		"old protocol":           {openBlocks("shuffle_0_1_1", "shuffle_0_1099511627776_0"), []string{"bb", "x"}},
		"RDD blocks":             {openBlocks("rdd_3_0", "rdd_4_1"), []string{large, ""}},
	} {
		t.Run(name, func(t *testing.T) {
			w := dial(t, n.Addr)
			for _, asStreams := range []bool{false, true} {
				got := w.fetch(c.open, asStreams)
				if !slices.EqualFunc(got, c.want, func(r reply, want string) bool { return r == reply{text: want} }) {
					t.Errorf("as streams %t: got %.40v, want %.40q", asStreams, got, c.want)
				}
			}
		})
	}
}

func TestBlocksOutOfRangeFailAlone(t *testing.T) {
	n, e := start(t)
	e.WriteMap(1, "a", "b")
	must(t, e.Files.WriteFile("rdd_0_0", []byte("b")))
	w := dial(t, n.Addr)
	for _, c := range []struct {
		open         blockmsg.Message
		block, cause string
	}{
		{fetchBlocks(false, []int64{1}, []int32{2, 1}), "shuffle_0_1_2", "the map has 2 partitions"},
		{fetchBlocks(false, []int64{1}, []int32{-1, 1}), "shuffle_0_1_-1", "out of range"},
		{fetchBlocks(false, []int64{1}, []int32{1<<31 - 1, 1}), "shuffle_0_1_2147483647", "out of range"},
		{fetchBlocks(false, []int64{-1, 1}, []int32{0}, []int32{1}), "shuffle_0_-1_0", "no such file"},
		{fetchBlocks(true, []int64{1, 1}, []int32{0, 3}, []int32{1, 2}), "shuffle_0_1_0_3", "out of range"},
		{fetchBlocks(true, []int64{1, 1}, []int32{2, 1}, []int32{1, 2}), "shuffle_0_1_2_1", "before its start"},
		{openBlocks("rdd_0_1", "rdd_0_0"), "rdd_0_1", "no such file"},
	} {
		got := w.fetch(c.open, false)
		w.wantFailure(got[0], c.block+": ", c.cause)
		if got[1] != (reply{text: "b"}) {
			t.Errorf("the block after %s is %+v", c.block, got[1])
		}
	}
}

func TestBlockTooLargeForAFrameSaysWhatToDo(t *testing.T) {
	n, e := start(t)
	must(t, e.Files.WriteFile("rdd_0_0", nil))
	must(t, os.Truncate(e.Files.Path("rdd_0_0"), protocol.MaxChunkSize+1))
	w := dial(t, n.Addr)
	w.wantFailure(w.fetch(openBlocks("rdd_0_0"), false)[0], "rdd_0_0: ", "as a stream")
	w.wantAlive()
}

func TestStreamsBelongToTheirConnection(t *testing.T) {
	n, e := start(t)
	e.WriteMap(1, "secret")
	owner, other := dial(t, n.Addr), dial(t, n.Addr)
	chunk := protocol.ChunkID{Stream: answer[*blockmsg.StreamHandle](owner, openBlocks("shuffle_0_1_0")).StreamID}
	for _, request := range []protocol.Message{protocol.ChunkFetchRequest{Chunk: chunk}, protocol.StreamRequest{Name: chunk.StreamName()}} {
		other.Send(request, nil)
		other.wantFailure(other.receive(), "not open on this connection")
	}
	owner.Send(protocol.ChunkFetchRequest{Chunk: chunk}, nil)
	if got := owner.receive(); got != (reply{text: "secret"}) {
		t.Errorf("the owner got %+v", got)
	}
}

func TestExecutorsAndShufflesAreKeptApart(t *testing.T) {
	n, first := start(t)
	second := n.Executor(t, "1")
	first.WriteMap(1, "first")
	second.WriteMap(1, "second")
	must(t, first.Files.WriteMap(7, 1, []byte("shuffle 7")))
	other := block(1, 0)
	other.Shuffle = 7
	for range 2 {
		first.Want(block(1, 0), "first")
		second.Want(block(1, 0), "second")
		first.Want(other, "shuffle 7")
	}
	w := dial(t, n.Addr)
	w.wantFailure(w.call(&blockmsg.OpenBlocks{AppID: testnode.App + "2", ExecID: "0", BlockIDs: []string{"shuffle_0_1_0"}}), "not registered")
}
