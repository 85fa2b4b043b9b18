//go:build spark

package spark_test

import (
	"bufio"
	"fmt"
	"io"

	"github.com/blockd/blockd/protocol"
	"github.com/blockd/blockd/protocol/blockmsg"
)

// traffic sums up the messages that passed a tap, in both directions.
type traffic struct {
	frames      map[protocol.Type]int
	requests    map[blockmsg.Type]int
	batches     int // batched ranges of more than one partition
	chunkBytes  int64
	streamBytes int64
	failures    []string // failure replies, and bytes that were no message
}

func newTraffic() traffic {
	return traffic{frames: map[protocol.Type]int{}, requests: map[blockmsg.Type]int{}}
}

func (tr *traffic) blockBytes() int64 { return tr.chunkBytes + tr.streamBytes }

func (tr *traffic) add(m message) {
	tr.frames[m.kind]++
	switch m.kind {
	case protocol.TypeChunkFetchSuccess:
		tr.chunkBytes += m.blockSize
	case protocol.TypeStreamResponse:
		tr.streamBytes += m.blockSize
	case protocol.TypeChunkFetchFailure, protocol.TypeStreamFailure, protocol.TypeRPCFailure:
		tr.failures = append(tr.failures, fmt.Sprintf("%v %q", m.kind, m.raw[protocol.PrefixSize:]))
	case protocol.TypeRPCRequest:
		tr.requests[m.request.Type()]++
	default:
	}
	if fetch, ok := m.request.(*blockmsg.FetchShuffleBlocks); ok && fetch.BatchFetchEnabled {
		for i := range fetch.ReduceIDs.Len() {
			if span := fetch.ReduceIDs.At(i); span[1]-span[0] > 1 {
				tr.batches++
			}
		}
	}
}

// message is a transport message, read as far as the block that it carries, if any.
type message struct {
	kind      protocol.Type
	raw       []byte           // what has been read
	blockSize int64            // what is still to read
	request   blockmsg.Message // the body of an RPC request
}

func (m message) registration() *blockmsg.RegisterExecutor {
	r, _ := m.request.(*blockmsg.RegisterExecutor)
	return r
}

func readMessage(src *bufio.Reader) (message, error) {
	start, err := src.Peek(protocol.PrefixSize)
	if err != nil {
		return message{}, err
	}
	prefix, err := protocol.ParsePrefix(start)
	if err != nil {
		return message{}, err
	}
	length := prefix.FrameLength
	if prefix.Type == protocol.TypeChunkFetchSuccess {
		length = prefix.HeadLength
	}
	m := message{kind: prefix.Type, raw: make([]byte, length), blockSize: prefix.FrameLength - length}
	if _, err := io.ReadFull(src, m.raw); err != nil {
		return message{}, err
	}
	switch m.kind {
	case protocol.TypeRPCRequest:
		m.request, err = blockmsg.Parse(m.raw[prefix.HeadLength:])
	case protocol.TypeStreamResponse:
		var head protocol.StreamResponse
		err = head.Parse(m.raw)
		m.blockSize = head.BodySize
	case protocol.TypeUploadStream:
		var head protocol.UploadStream
		err = head.Parse(m.raw)
		m.blockSize = head.BodySize
	default:
	}
	return m, err
}
