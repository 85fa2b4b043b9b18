package node_test

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/internal/testkit/vectors"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/protocol/blockmsg"
)

func TestSenselessRequestsSayWhatIsWrong(t *testing.T) {
	n, _ := start(t)
	const app, unknown = testnode.App, `executor "9" of application "app" is not registered`
	w := dial(t, n.Addr)
	for _, c := range []struct {
		request blockmsg.Message
		want    string
	}{
		{openBlocks(), "names no block"},
		{openBlocks("broadcast_0"), "is not a block id"},
		{openBlocks("rdd_0_0", "../../x\n"+strings.Repeat("x", 5000)), "is not a block id"},
		{openBlocks("shuffleChunk_0_0_0_0"), "has no merge directory"},
		{openBlocks("shuffle_0_1_0_2"), "is a batch"},
		{openBlocks("shuffle_0_1_0", "shuffle_1_1_0"), "cannot be in one request"},
		{openBlocks("rdd_0_0", "shuffle_0_1_0"), "cannot be in one request"},
		{fetchBlocks(true, []int64{1}, []int32{0}), "not a start and an end"},
		{fetchBlocks(false, []int64{1, 2}, []int32{0}), "reduceIds"},
		{&blockmsg.FetchShuffleBlocks{AppID: app, ExecID: "9"}, unknown},
		{&blockmsg.RemoveBlocks{AppID: app, ExecID: "9"}, unknown},
		{&blockmsg.DiagnoseCorruption{AppID: app, ExecID: "9"}, unknown},
		{&blockmsg.GetLocalDirsForExecutors{AppID: app, ExecIDs: []string{"0", "9"}}, unknown},
		{&blockmsg.RegisterExecutor{AppID: app, SubDirsPerLocalDir: 64}, "no directory"},
		{&blockmsg.RegisterExecutor{AppID: app, LocalDirs: []string{n.Root + "/a"}}, "0 subdirectories"},
	} {
		w.wantFailure(w.call(c.request), c.want)
	}
}

func TestUnsupportedMessagesLeaveTheConnectionAlive(t *testing.T) {
	n, _ := start(t)
	w := dial(t, n.Addr)
	supported := map[blockmsg.Type]bool{
		blockmsg.TypeRegisterExecutor: true, blockmsg.TypeFetchShuffleBlocks: true, blockmsg.TypeOpenBlocks: true,
		blockmsg.TypeGetLocalDirsForExecutors: true, blockmsg.TypeRemoveBlocks: true, blockmsg.TypeDiagnoseCorruption: true,
		blockmsg.TypeUploadBlock: true, blockmsg.TypeFinalizeShuffleMerge: true, blockmsg.TypeFetchShuffleBlockChunks: true,
		blockmsg.TypeRemoveShuffleMerge: true,
	}
	for _, v := range vectors.Block() {
		if kind := blockmsg.Type(v.TypeID); supported[kind] {
			w.wantFailure(w.rpc(v.Bytes[:len(v.Bytes)-1]))
		} else {
			w.wantFailure(w.rpc(v.Bytes), kind.String(), "not supported")
			w.Send(protocol.OneWayMessage{BodySize: int64(len(v.Bytes))}, v.Bytes)
		}
	}
	w.wantFailure(w.rpc(nil), "empty")
	w.wantFailure(w.rpc([]byte{99}), "not supported")
	w.wantFailure(w.rpc([]byte{0xEA, 0, 0, 0, 0}), "spark.authenticate")

	push := (&blockmsg.PushBlockStream{AppID: testnode.App}).Append(nil)
	w.Send(protocol.UploadStream{ID: 1, Meta: push, BodySize: 100_000}, make([]byte, 100_000))
	w.wantFailure(w.receive())
	w.Send(protocol.MergedBlockMetaRequest{ID: 2, AppID: testnode.App}, nil)
	w.wantFailure(w.receive())
	w.Send(protocol.StreamRequest{Name: "/jars/app.jar"}, nil)
	w.wantFailure(w.receive(), "no stream")
	w.wantAlive()
}

func TestBadFramesCloseTheirConnectionWithOneLogLine(t *testing.T) {
	frame := func(length int64) []byte {
		return append(binary.BigEndian.AppendUint64(nil, uint64(length)), byte(protocol.TypeRPCRequest))
	}
	for name, input := range map[string][]byte{
		"over the limit": frame(16<<20 + 1),
		"too short":      frame(8),
		"negative":       frame(-1),
		"HTTP":           []byte("GET / HTTP/1.1\r\n\r\n"),
	} {
		t.Run(name, func(t *testing.T) {
			n, _ := start(t)
			bystander, w := dial(t, n.Addr), dial(t, n.Addr)
			before := n.Log()
			w.SendRaw(input)
			if rest := w.Drain(); rest > 0 {
				t.Errorf("%d bytes came before the connection closed", rest)
			}
			bystander.wantAlive()
			must(t, n.Close())
			if added := n.Log()[len(before):]; strings.Count(added, "\n") != 1 || !strings.Contains(added, "connection closed") {
				t.Errorf("the log gained:\n%s", added)
			}
		})
	}
}

func TestRequestAtTheLimitIsAnswered(t *testing.T) {
	n, _ := start(t)
	w := dial(t, n.Addr)
	body := make([]byte, 16<<20-len(protocol.RPCRequest{}.Append(nil)))
	body[0] = byte(blockmsg.TypeUploadBlockStream)
	w.wantFailure(w.rpc(body), "not supported")
}
