package node

import (
	"context"
	"fmt"

	"github.com/blockd/blockd/internal/clock"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/protocol/blockmsg"
	"github.com/blockd/blockd/server"
	"github.com/blockd/blockd/shuffle/internal/tally"
)

// timed adds the time that each of Spark's messages takes to the tally. The server reports
// their failures, and the fetches.
func (n *Node) timed(handlers server.Handlers) server.Handlers {
	rpc, oneWay, upload, mergedMeta := handlers.RPC, handlers.OneWay, handlers.Upload, handlers.MergedMeta
	handlers.RPC = func(ctx context.Context, request *server.Request) ([]byte, error) {
		defer n.tally.Answered(kindOfMessage(request.Body), clock.Now())
		return rpc(ctx, request)
	}
	handlers.Upload = func(ctx context.Context, peer *server.Peer, meta []byte, body *network.Payload) ([]byte, error) {
		defer n.tally.Answered(kindOfMessage(meta), clock.Now())
		return upload(ctx, peer, meta, body)
	}
	handlers.OneWay = func(ctx context.Context, request *server.Request) {
		defer n.tally.Answered(kindOfMessage(request.Body), clock.Now())
		oneWay(ctx, request)
	}
	handlers.MergedMeta = func(ctx context.Context, request *server.Request, of protocol.MergedBlockMetaRequest) (int32, []byte, error) {
		defer n.tally.Answered(tally.MergedMeta, clock.Now())
		return mergedMeta(ctx, request, of)
	}
	return handlers
}

func kindOfMessage(encoded []byte) tally.Kind {
	if len(encoded) == 0 {
		return tally.Other
	}
	switch blockmsg.Type(encoded[0]) {
	case blockmsg.TypeFetchShuffleBlocks, blockmsg.TypeOpenBlocks, blockmsg.TypeFetchShuffleBlockChunks:
		return tally.Open
	case blockmsg.TypeRegisterExecutor:
		return tally.Register
	case blockmsg.TypeRemoveBlocks, blockmsg.TypeRemoveShuffleMerge:
		return tally.Remove
	case blockmsg.TypeUploadBlock, blockmsg.TypeUploadBlockStream:
		return tally.Upload
	case blockmsg.TypePushBlockStream:
		return tally.Push
	case blockmsg.TypeFinalizeShuffleMerge:
		return tally.Finalize
	}
	return tally.Other
}

// observeCall is the interceptor of named calls. Their failures are the caller's to report,
// and are not logged, but an operator wants to see a full quota too.
func (n *Node) observeCall(ctx context.Context, info call.Info) (context.Context, func(error), error) {
	began := clock.Now()
	return ctx, func(err error) {
		n.tally.Answered(kindOfCall(info), began)
		if !tally.IsRoutine(err) {
			n.tally.Failed(err)
			n.tally.Errors.Add("call failed", fmt.Sprintf("method=%s.%s error=%v", info.Service, info.Method, err))
		}
	}, nil
}

func kindOfCall(info call.Info) tally.Kind {
	switch info.Service + "." + info.Method {
	case "store.Write":
		return tally.Upload
	case "store.Read":
		return tally.Download
	case "store.Delete":
		return tally.Remove
	}
	return tally.Other
}
