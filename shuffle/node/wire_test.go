package node_test

import (
	"strings"
	"testing"

	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/protocol/blockmsg"
)

// wire is one bare connection. Unlike a client it sends whatever it is told to,
// and never hides a broken connection by dialling again.
type wire struct {
	*wiretest.Peer
	t *testing.T
}

// reply is a body or a failure's text.
type reply struct {
	text   string
	failed bool
}

func dial(t *testing.T, addr string) wire {
	t.Helper()
	return wire{wiretest.Dial(t, addr), t}
}

func (w wire) receive() reply {
	w.t.Helper()
	head := w.Take(protocol.PrefixSize)
	prefix, err := protocol.ParsePrefix(head)
	must(w.t, err)
	head = append(head, w.Take(prefix.HeadLength-protocol.PrefixSize)...)
	switch prefix.Type {
	case protocol.TypeRPCFailure:
		var m protocol.RPCFailure
		must(w.t, m.Parse(head))
		return reply{m.Error, true}
	case protocol.TypeChunkFetchFailure:
		var m protocol.ChunkFetchFailure
		must(w.t, m.Parse(head))
		return reply{m.Error, true}
	case protocol.TypeStreamFailure:
		var m protocol.StreamFailure
		must(w.t, m.Parse(head))
		return reply{m.Error, true}
	case protocol.TypeStreamResponse:
		var m protocol.StreamResponse
		must(w.t, m.Parse(head))
		return reply{text: string(w.Take(m.BodySize))}
	default:
		return reply{text: string(w.Take(prefix.FrameLength - prefix.HeadLength))}
	}
}

func (w wire) rpc(body []byte) reply {
	w.t.Helper()
	w.Send(protocol.RPCRequest{ID: 1, BodySize: int64(len(body))}, body)
	return w.receive()
}

func (w wire) call(m blockmsg.Message) reply {
	w.t.Helper()
	return w.rpc(m.Append(nil))
}

// answer makes a call that must succeed with an M.
func answer[M blockmsg.Message](w wire, request blockmsg.Message) M {
	w.t.Helper()
	r := w.call(request)
	m, err := blockmsg.Parse([]byte(r.text))
	typed, ok := m.(M)
	if r.failed || err != nil || !ok {
		w.t.Fatalf("%v was answered with %+v", request.Type(), r)
	}
	return typed
}

// fetch opens a stream and asks for all its chunks at once, as Spark does.
func (w wire) fetch(open blockmsg.Message, asStreams bool) []reply {
	w.t.Helper()
	handle := answer[*blockmsg.StreamHandle](w, open)
	for index := range handle.NumChunks {
		if chunk := (protocol.ChunkID{Stream: handle.StreamID, Index: index}); asStreams {
			w.Send(protocol.StreamRequest{Name: chunk.StreamName()}, nil)
		} else {
			w.Send(protocol.ChunkFetchRequest{Chunk: chunk}, nil)
		}
	}
	replies := make([]reply, handle.NumChunks)
	for i := range replies {
		replies[i] = w.receive()
	}
	return replies
}

// wantFailure checks for one short line that has each of the phrases.
func (w wire) wantFailure(r reply, phrases ...string) {
	w.t.Helper()
	if !r.failed || len(r.text) > 1000 || strings.Contains(r.text, "\n") {
		w.t.Errorf("got %+v, want a failure of one short line", r)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.text, phrase) {
			w.t.Errorf("%q lacks %q", r.text, phrase)
		}
	}
}

func (w wire) wantAlive() {
	w.t.Helper()
	answer[*blockmsg.LocalDirsForExecutors](w, &blockmsg.GetLocalDirsForExecutors{AppID: testnode.App})
}

func openBlocks(names ...string) blockmsg.Message {
	return &blockmsg.OpenBlocks{AppID: testnode.App, ExecID: "0", BlockIDs: names}
}

func fetchBlocks(batch bool, mapIDs []int64, reduceIDs ...[]int32) blockmsg.Message {
	m := &blockmsg.FetchShuffleBlocks{AppID: testnode.App, ExecID: "0", MapIDs: mapIDs, BatchFetchEnabled: batch}
	for _, list := range reduceIDs {
		m.ReduceIDs.Add(list...)
	}
	return m
}
