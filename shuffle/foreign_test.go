package shuffle_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/protocol/blockmsg"
	"github.com/blockd/blockd/server"
	"github.com/blockd/blockd/shuffle"
)

func TestFetchSurvivesSparksSlipAfterAFailure(t *testing.T) {
	// Spark's service stays on a map whose index is missing, so that later chunks
	// fail too, or hold another block.
	addr := testnode.Impostor(t, func(ctx context.Context, request *server.Request) ([]byte, error) {
		m, err := blockmsg.Parse(request.Body)
		fetch, ok := m.(*blockmsg.FetchShuffleBlocks)
		if !ok {
			return nil, fmt.Errorf("unexpected %T: %w", m, err)
		}
		slipped := false
		id, err := request.Peer.OpenStream(ctx, server.Stream{
			Chunks: len(fetch.MapIDs),
			Chunk: func(_ context.Context, chunk server.ChunkRequest) (network.Body, error) {
				if mapID := fetch.MapIDs[chunk.Index]; mapID >= 0 {
					return network.Bytes(fmt.Append(nil, mapID, slipped)), nil
				}
				slipped = true
				return network.Body{}, errors.New("java.lang.RuntimeException: Failed to open file\n\tat org.apache.spark")
			},
		})
		return (&blockmsg.StreamHandle{StreamID: id, NumChunks: int32(len(fetch.MapIDs))}).Append(nil), err
	})
	request := shuffle.Request{Executor: shuffle.Executor{Addr: addr}}
	for _, mapID := range []int64{1, -1, 2, 3, -1, -1, 4} {
		request.Blocks = append(request.Blocks, shuffle.ShuffleBlock(0, mapID, 0))
	}
	_, got := collect(t, testnode.NewClient(t, shuffle.Config{}).Fetch(t.Context(), request))
	if want := []string{"1 false", failed, "2 false", "3 false", failed, failed, "4 false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSenselessReplyEndsAFetch(t *testing.T) {
	for name, reply := range map[string][]byte{
		"too few chunks":  (&blockmsg.StreamHandle{}).Append(nil),
		"another message": (&blockmsg.BlocksRemoved{}).Append(nil),
		"empty":           nil,
	} {
		addr := testnode.Impostor(t, func(context.Context, *server.Request) ([]byte, error) { return reply, nil })
		request := shuffle.Request{Executor: shuffle.Executor{Addr: addr}, Blocks: []shuffle.BlockID{shuffle.RDDBlock(0, 0)}}
		if err := onlyError(t, testnode.NewClient(t, shuffle.Config{}).Fetch(t.Context(), request)); !errors.Is(err, blockmsg.ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
