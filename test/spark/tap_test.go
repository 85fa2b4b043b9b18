//go:build spark

package spark_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/blockd/blockd/internal/testkit/relay"
	"github.com/blockd/blockd/protocol"
)

// tap is a relay in front of a shuffle service that notes what passes.
// It shows what the service did without taking the service's word for it.
type tap struct {
	port string

	mu        sync.Mutex
	traffic   traffic
	localDirs map[string][]string // by executor id, as registered
	cut       *cut
}

// cut is a plan to break one connection in the middle of a block.
type cut struct {
	after   int64         // bytes of blocks that may still pass
	reached chan struct{} // closed by the tap, which then holds the connection with half a block sent
	drop    chan struct{} // closed by the test, to end that connection
}

func startTap(t *testing.T, service string) *tap {
	t.Helper()
	p := &tap{traffic: newTraffic(), localDirs: map[string][]string{}}
	var err error
	_, p.port, err = net.SplitHostPort(relay.Serve(t, service, func() relay.Join { return p.join }))
	check(t, err)
	return p
}

// take returns the traffic since it was last called.
func (p *tap) take() traffic {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken := p.traffic
	p.traffic = newTraffic()
	return taken
}

func (p *tap) localDirsOf(executor string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.localDirs[executor]
}

// cutAfter plans a cut in the first block that starts after so many bytes of blocks.
func (p *tap) cutAfter(size int64) *cut {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = &cut{after: size, reached: make(chan struct{}), drop: make(chan struct{})}
	return p.cut
}

// join passes messages both ways until either side ends.
func (p *tap) join(ctx context.Context, peer, service net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var pumps sync.WaitGroup
	for _, ends := range [][2]net.Conn{{peer, service}, {service, peer}} {
		pumps.Go(func() {
			defer cancel()
			p.pump(ctx, ends[0], bufio.NewReader(ends[1]))
		})
	}
	<-ctx.Done()
	_, _ = peer.Close(), service.Close()
	pumps.Wait()
}

func (p *tap) pump(ctx context.Context, dst io.Writer, src *bufio.Reader) {
	var err error
	for err == nil {
		err = p.forward(ctx, dst, src)
	}
	if errors.Is(err, protocol.ErrMalformed) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.traffic.failures = append(p.traffic.failures, err.Error())
	}
}

// forward passes one message on. It notes the message first, so that the notes are
// complete by the time the receiver can act on it.
func (p *tap) forward(ctx context.Context, dst io.Writer, src *bufio.Reader) error {
	m, err := readMessage(src)
	if err != nil {
		return err
	}
	cut := p.note(m)
	size := m.blockSize
	if cut != nil {
		size /= 2
	}
	_, err = io.CopyN(dst, io.MultiReader(bytes.NewReader(m.raw), src), int64(len(m.raw))+size)
	if cut == nil {
		return err
	}
	close(cut.reached)
	select {
	case <-cut.drop:
	case <-ctx.Done():
	}
	return net.ErrClosed
}

// note records m, and returns the planned cut if it falls in m.
func (p *tap) note(m message) *cut {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traffic.add(m)
	if r := m.registration(); r != nil {
		p.localDirs[r.ExecID] = r.LocalDirs
	}
	cut := p.cut
	if cut == nil || m.blockSize == 0 {
		return nil
	}
	if cut.after > 0 {
		cut.after -= m.blockSize
		return nil
	}
	p.cut = nil
	return cut
}
