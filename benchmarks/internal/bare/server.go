// Package bare is the baseline: the least work that still answers the benchmark's requests.
// It holds every file open, knows every offset, and trusts its peer and its files.
package bare

import (
	"context"
	"net"
	"sync"

	"github.com/blockd/blockd/benchmarks/internal/dataset"
)

// Server serves datasets on a loopback port.
type Server struct {
	apps     map[string]app
	listener *net.TCPListener
	stop     context.CancelFunc
	running  sync.WaitGroup
}

type app struct {
	dataset.Shape
	files dataset.Files
}

// Start opens the sets and serves them until Close.
func Start(ctx context.Context, sets []dataset.Set) (*Server, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	s := &Server{apps: map[string]app{}, listener: listener}
	ctx, s.stop = context.WithCancel(ctx)
	for _, set := range sets {
		files, err := set.OpenFiles()
		if err != nil {
			s.Close()
			return nil, err
		}
		s.apps[set.App] = app{set.Shape, files}
	}
	s.running.Go(func() { s.accept(ctx) })
	return s, nil
}

// Addr is where the server listens.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Close ends every connection, and waits for them.
func (s *Server) Close() {
	s.stop()
	_ = s.listener.Close()
	s.running.Wait()
	for _, app := range s.apps {
		app.files.Close()
	}
}

func (s *Server) accept(ctx context.Context) {
	for {
		socket, err := s.listener.AcceptTCP()
		if err != nil {
			return
		}
		s.running.Go(func() {
			defer socket.Close()
			defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
			_ = serve(socket, s.apps) // the load notices the close, and reports it
		})
	}
}
