package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"testing"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/network"
)

func TestChunksOfEverySizeAndARefusal(t *testing.T) {
	sizes := slices.Concat(
		[]int{small, 0, -1, large, 0, 64 << 10, 64<<10 + 1},
		slices.Repeat([]int{50 << 10, 0}, 60), // more than is read ahead
		slices.Repeat([]int{small}, 2500),     // more than is asked ahead
	)
	d := served(t, client.Config{}, sizes...)
	for _, asStreams := range []bool{false, true} {
		conn, next := d.acquire(t), 1
		fetch := client.Fetch{Stream: open(t, conn), First: next, Count: len(sizes) - next, AsStreams: asStreams}
		for chunk, err := range conn.Chunks(wiretest.Context(t), fetch) {
			wiretest.Equal(t, "index", chunk.Index, next)
			if size := sizes[next]; size < 0 {
				wiretest.Equal(t, "refusal", wiretest.ErrorAs[*network.RemoteError](t, err).Message, "missing")
			} else {
				wiretest.Must(t, err)
				wiretest.Equal(t, "size", chunk.Size(), int64(size))
				var got bytes.Buffer
				_, err = chunk.WriteTo(&got)
				wiretest.Must(t, err)
				wiretest.SameBytes(t, got.Bytes(), piece(next, size))
			}
			next++
		}
		wiretest.Equal(t, "chunks", next, len(sizes))
		conn.Release()
	}
	wiretest.Equal(t, "dials", d.dials.Load(), 1)
}

func TestOnlyLargeBodiesAreReadersAndTheyMayBeSkipped(t *testing.T) {
	conn := served(t, client.Config{}, large, large, small).acquire(t)
	var buffered []bool
	var last *client.Body
	for chunk, err := range conn.Chunks(wiretest.Context(t), client.Fetch{Stream: open(t, conn), Count: 3}) {
		wiretest.Must(t, err)
		start := make([]byte, chunk.Index*small/2)
		_, err = io.ReadFull(chunk, start)
		wiretest.Must(t, err)
		wiretest.SameBytes(t, start, piece(chunk.Index, len(start)))
		buffered, last = append(buffered, chunk.Buffered()), chunk.Body
	}
	wiretest.Equal(t, "buffered", fmt.Sprint(buffered), "[false false true]")
	if _, err := io.ReadAll(last); err == nil {
		t.Error("a body could be read after the loop")
	}
}

func TestRequestsWhileReadingABody(t *testing.T) {
	d, ctx := served(t, client.Config{}, large), wiretest.Context(t)
	conn := d.acquire(t)
	var got []byte
	for chunk, err := range conn.Chunks(ctx, client.Fetch{Stream: open(t, conn), Count: 1}) {
		wiretest.Must(t, err)
		_, callErr := d.Call(ctx, d.addr, nil)
		_, streamErr := d.download(ctx, "1")
		_, uploadErr := d.Upload(ctx, d.addr, nil, network.Reader(chunk, 1))
		got, err = io.ReadAll(chunk)
		wiretest.Must(t, errors.Join(callErr, streamErr, uploadErr, err))
	}
	wiretest.SameBytes(t, got, piece(1, large-1))
}

func TestLeavingTheLoopClosesTheConnection(t *testing.T) {
	conn := served(t, client.Config{}, small, large, large).acquire(t)
	for _, err := range conn.Chunks(wiretest.Context(t), client.Fetch{Stream: open(t, conn), Count: 3}) {
		wiretest.Must(t, err)
		break
	}
	_, err := conn.Call(t.Context(), nil)
	wiretest.ErrorIs(t, err, net.ErrClosed)
}

func TestCancellingEndsTheLoopAtTheNextChunk(t *testing.T) {
	conn := served(t, client.Config{}, slices.Repeat([]int{small}, 100)...).acquire(t)
	ctx, cancel := context.WithCancel(wiretest.Context(t))
	defer cancel()
	var errs []error
	for _, err := range conn.Chunks(ctx, client.Fetch{Stream: open(t, conn), Count: 100}) {
		errs = append(errs, err)
		cancel()
	}
	wiretest.Equal(t, "outcomes", fmt.Sprint(errs), "[<nil> context canceled]")
}

func TestImpossibleFetchIsRefused(t *testing.T) {
	conn := served(t, client.Config{}).acquire(t)
	for _, fetch := range []client.Fetch{{First: -1}, {Count: -1}, {First: math.MaxInt32, Count: 2}, {Count: 2, Sizes: []int64{1}}} {
		if indexes, err := fetchAll(t.Context(), conn, fetch); err == nil || len(indexes) > 0 {
			t.Errorf("%+v gave %v, %v", fetch, indexes, err)
		}
	}
}

func BenchmarkChunks(b *testing.B) {
	const count = 256
	for _, size := range []int{small, 4 << 10, 64 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			conn := served(b, client.Config{}, slices.Repeat([]int{size}, count)...).acquire(b)
			b.SetBytes(int64(count * size))
			b.ReportAllocs()
			for b.Loop() {
				for chunk, err := range conn.Chunks(b.Context(), client.Fetch{Stream: open(b, conn), Count: count}) {
					if err == nil {
						_, err = chunk.WriteTo(io.Discard)
					}
					if err != nil {
						b.Fatal(err)
					}
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/chunk")
		})
	}
}
