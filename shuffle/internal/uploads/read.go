package uploads

import (
	"cmp"

	"github.com/blockd/blockd/internal/squeeze"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/protocol/storepb"
	"github.com/blockd/blockd/shuffle/internal/parts"
	"github.com/blockd/blockd/shuffle/internal/store"
)

// streamParts keeps a reply's hashes within 32 KiB.
const streamParts = 4096

func (v Visit) read(r *storepb.ReadRequest) (*storepb.ReadReply, network.Body, error) {
	if r.GetFirstPart() < 0 || r.GetParts() < 0 {
		return nil, network.Body{}, call.Errorf(call.Invalid, "a range cannot be negative")
	}
	block, err := v.store.OpenBlock(v.caller, r.GetName(), r.GetVersion(), r.GetContinues())
	if err != nil {
		return nil, network.Body{}, err
	}
	info := block.Info()
	first := min(r.GetFirstPart(), parts.Count(info.GetSize()))
	left := parts.Count(info.GetSize()) - first
	wanted := min(cmp.Or(r.GetParts(), left), left)
	count := min(wanted, streamParts)
	if r.GetCompress() {
		count = min(wanted, 1)
	}
	if count < wanted || r.GetContinues() {
		block.Linger()
	}
	reply := &storepb.ReadReply{Info: info, Hashes: block.Hashes(first, count)}
	offset, size := first*parts.Size, parts.Span(info.GetSize(), first, count)
	if !r.GetCompress() || size == 0 {
		return reply, network.FileRange(block, offset, size).ThenClose(block), nil
	}
	defer block.Close()
	body, err := v.compress(block, offset, size)
	reply.Compressed = body.Size() < size
	return reply, body, err
}

// compress returns a part in zstd if that is smaller, and else as it is.
func (v Visit) compress(block *store.Block, offset, size int64) (network.Body, error) {
	room, release, err := v.borrow(2*size, 0)
	if err != nil {
		return network.Body{}, err
	}
	content := room[:size]
	if _, err := block.ReadAt(content, offset); err != nil {
		release()
		return network.Body{}, err
	}
	if squeezed, smaller := squeeze.Compress(room[size:size], content); smaller {
		content = squeezed
	}
	return network.Bytes(content).ThenClose(closer(release)), nil
}

type closer func()

func (c closer) Close() error {
	c()
	return nil
}

func (v Visit) check(r *storepb.CheckRequest) (*storepb.Empty, error) {
	scratch, release, err := v.borrow(parts.Size, 0)
	if err != nil {
		return nil, err
	}
	defer release()
	block, err := v.store.OpenBlock(v.caller, r.GetName(), r.GetVersion(), true)
	if err != nil {
		return nil, err
	}
	defer block.Close()
	return nil, block.Check(r.GetPart(), scratch)
}
