package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/blockd/blockd/network"
)

// ErrClosed is the error of requests that are made or cut short after Close.
var ErrClosed = errors.New("the client is closed")

// DialError says that no connection could be made, so nothing was sent.
type DialError struct {
	Addr string
	Err  error
}

func (e *DialError) Error() string { return fmt.Sprintf("cannot connect to %s: %v", e.Addr, e.Err) }

// Unwrap returns the dialler's error.
func (e *DialError) Unwrap() error { return e.Err }

// pool owns every connection, and the goroutine that reads it.
type pool struct {
	config  Config
	open    context.Context // ends at close
	shut    context.CancelFunc
	readers sync.WaitGroup

	mu    sync.Mutex
	hosts map[string]*host
}

// host is the connections to one address. It is forgotten with its last user.
type host struct {
	addr      string
	transfers chan struct{} // one element for each running transfer; never closed
	dialing   chan struct{} // full while someone dials the shared connection; never closed

	// Under pool.mu.
	users  int // callers and connections
	shared *network.Conn
	idle   []*network.Conn
}

func newPool(config Config) *pool {
	p := &pool{config: config, hosts: map[string]*host{}}
	p.open, p.shut = context.WithCancel(context.Background())
	return p
}

func (p *pool) close() {
	p.mu.Lock()
	p.shut()
	p.mu.Unlock()
	p.readers.Wait()
}

// explain blames Close for a connection that it ended. The shared one is hung up
// gently, so its own cause may be that the server followed suit.
func (p *pool) explain(err error) error {
	if _, closed := errors.AsType[*network.ClosedError](err); closed && p.open.Err() != nil {
		return &network.ClosedError{Cause: ErrClosed}
	}
	return err
}

// enter returns the address's host, which the caller must leave.
func (p *pool) enter(addr string) *host {
	p.mu.Lock()
	defer p.mu.Unlock()
	h := p.hosts[addr]
	if h == nil {
		h = &host{addr: addr, transfers: make(chan struct{}, p.config.MaxTransfers), dialing: make(chan struct{}, 1)}
		p.hosts[addr] = h
	}
	h.users++
	return h
}

func (p *pool) leave(h *host) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if h.users--; h.users == 0 {
		delete(p.hosts, h.addr)
	}
}

// shared returns the connection that the address's calls share.
func (p *pool) shared(ctx context.Context, addr string) (*network.Conn, error) {
	if conn := p.liveShared(addr); conn != nil {
		return conn, nil
	}
	h := p.enter(addr)
	defer p.leave(h)
	if err := p.occupy(ctx, h.dialing); err != nil {
		return nil, err
	}
	defer func() { <-h.dialing }()
	if conn := p.liveShared(addr); conn != nil {
		return conn, nil
	}
	conn, err := p.dial(ctx, h)
	p.mu.Lock()
	defer p.mu.Unlock()
	h.shared = conn
	return conn, err
}

func (p *pool) liveShared(addr string) *network.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if h := p.hosts[addr]; h != nil && h.shared != nil && h.shared.Err() == nil && p.open.Err() == nil {
		return h.shared
	}
	return nil
}

// lease returns a connection for one transfer, to be given to takeBack.
func (p *pool) lease(ctx context.Context, addr string) (*host, *network.Conn, error) {
	h := p.enter(addr)
	if err := p.occupy(ctx, h.transfers); err != nil {
		p.leave(h)
		return nil, nil, err
	}
	if conn := p.takeIdle(h); conn != nil {
		return h, conn, nil
	}
	conn, err := p.dial(ctx, h)
	if err != nil {
		p.takeBack(h, nil)
		return nil, nil, err
	}
	return h, conn, nil
}

func (p *pool) takeIdle(h *host) *network.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(h.idle) > 0 && p.open.Err() == nil {
		conn := h.idle[len(h.idle)-1]
		h.idle = slices.Delete(h.idle, len(h.idle)-1, len(h.idle))
		if conn.Err() == nil {
			return conn
		}
	}
	return nil
}

func (p *pool) takeBack(h *host, conn *network.Conn) {
	p.mu.Lock()
	if conn != nil && conn.Err() == nil {
		h.idle = append(h.idle, conn)
	}
	p.mu.Unlock()
	<-h.transfers
	p.leave(h)
}

func (p *pool) occupy(ctx context.Context, places chan<- struct{}) error {
	// A select would choose at random between a free place and these.
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if p.open.Err() != nil {
		return ErrClosed
	}
	select {
	case places <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-p.open.Done():
		return ErrClosed
	}
}

func (p *pool) dial(ctx context.Context, h *host) (*network.Conn, error) {
	dialing, cancel := context.WithTimeout(ctx, p.config.DialTimeout)
	defer cancel()
	defer context.AfterFunc(p.open, cancel)()
	nc, err := p.config.Dial(dialing, h.addr)

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.open.Err() != nil:
		if err == nil {
			_ = nc.Close()
		}
		return nil, ErrClosed
	case err != nil && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, &DialError{Addr: h.addr, Err: err}
	}
	conn := network.NewConn(nc, network.Config{
		MaxReplySize: p.config.MaxReplySize,
		IdleTimeout:  p.config.IdleTimeout,
		Counters:     p.config.Counters,
	})
	h.users++
	p.readers.Go(func() { p.run(h, conn) })
	return conn, nil
}

func (p *pool) run(h *host, conn *network.Conn) {
	p.readers.Add(1)
	unwatch := context.AfterFunc(p.open, func() {
		defer p.readers.Done()
		p.hangUp(h, conn)
	})
	_ = conn.Run(nil) // each request has heard the cause
	if unwatch() {
		p.readers.Done()
	}

	p.mu.Lock()
	h.idle = slices.DeleteFunc(h.idle, func(other *network.Conn) bool { return other == conn })
	p.mu.Unlock()
	p.leave(h)
}

// hangUp is gentle with the shared connection, which may hold one-way messages.
func (p *pool) hangUp(h *host, conn *network.Conn) {
	const patience = time.Second
	p.mu.Lock()
	shared := h.shared == conn
	p.mu.Unlock()
	if shared {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		conn.Shutdown(ctx, patience)
	}
	conn.Abort(ErrClosed)
}
