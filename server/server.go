// Package server answers Spark's transport protocol with handlers that the
// caller supplies. It owns listeners, open streams, limits and stopping.
//
// Whatever peers do, its memory stays within [Config.Memory]. It sheds load by
// holding back reading or by closing a connection, never by a failure reply.
package server

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/blockd/blockd/internal/budget"
)

// ErrStopped is what Serve returns after Shutdown or Close.
var ErrStopped = errors.New("the server has stopped")

// Server serves any number of listeners.
type Server struct {
	handlers Handlers
	config   Config
	memory   *budget.Pool

	accepting     context.Context // ends when the server begins to stop
	stopAccepting context.CancelFunc
	seats         chan struct{} // one element for each connection; never closed
	running       sync.WaitGroup

	mu    sync.Mutex
	peers map[*Peer]struct{}
}

// New returns a server, which the caller must end with Shutdown or Close.
func New(handlers Handlers, config Config) (*Server, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	s := &Server{
		handlers: handlers,
		config:   config,
		memory:   budget.New(config.Memory),
		seats:    make(chan struct{}, config.MaxConnections),
		peers:    map[*Peer]struct{}{},
	}
	s.accepting, s.stopAccepting = context.WithCancel(context.Background())
	return s, nil
}

// Stats is a server's present load.
type Stats struct {
	Connections int
	// Memory is the part of [Config.Memory] in use.
	Memory int64
}

// Stats returns the present load.
func (s *Server) Stats() Stats {
	return Stats{Connections: len(s.seats), Memory: s.memory.Used()}
}

// Shutdown closes the listeners, takes no new calls, and closes each connection
// once its replies in flight have left. When ctx ends it closes the rest as
// Close does, and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	const (
		poll = 10 * time.Millisecond
		// linger is how long a peer may take to hang up after its last reply.
		linger = time.Second
	)
	var goodbyes sync.WaitGroup
	defer goodbyes.Wait()
	defer s.Close()

	busy := s.stop()
	ticker := time.NewTicker(poll)
	defer ticker.Stop()
	for {
		busy = slices.DeleteFunc(busy, func(p *Peer) bool {
			if !p.retire() {
				return false
			}
			goodbyes.Go(func() { p.conn.Shutdown(ctx, linger) })
			return true
		})
		if len(s.seats) == 0 {
			return nil
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Close closes the listeners and every connection, and waits for the handlers.
func (s *Server) Close() {
	for _, p := range s.stop() {
		p.conn.Abort(ErrStopped)
	}
	s.running.Wait()
}

func (s *Server) stop() []*Peer {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopAccepting()
	return slices.Collect(maps.Keys(s.peers))
}

// start serves a connection that has a seat.
func (s *Server) start(nc net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accepting.Err() != nil {
		_ = nc.Close()
		<-s.seats
		return
	}
	p := newPeer(s, nc)
	s.peers[p] = struct{}{}
	s.running.Go(func() {
		p.serve()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.peers, p)
		<-s.seats
	})
}
