package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/blockd/blockd/internal/settings"
	"github.com/blockd/blockd/server"
	"github.com/blockd/blockd/shuffle/node"
)

type serveCommand struct {
	Listen      []address     `default:"127.0.0.1:7337" placeholder:"ADDR" help:"Address to serve on; repeatable (${default}). Port 0 picks a free one."`
	Dir         []string      `placeholder:"DIR" help:"Executors' directories must lie beneath one of these; repeatable, one for each disk ($$SPARK_LOCAL_DIRS, else the temp directory)."`
	DataDir     string        `placeholder:"DIR" help:"Where registrations are kept (blockd in the user's state directory)."`
	NoAuth      bool          `help:"Allow an address that is not loopback, although peers are not authenticated."`
	ExpireAfter time.Duration `placeholder:"DURATION" help:"Delete the shuffle files of applications with no connection, request or new file for this long (off)."`

	Memory             byteSize      `group:"Limits" default:"256m" placeholder:"SIZE" help:"Memory for caches, streams and buffers (${default})."`
	MaxRequestSize     byteSize      `group:"Limits" placeholder:"SIZE" help:"Largest request frame (16m, or a sixteenth of --memory if that is less)."`
	RegistrationMemory byteSize      `group:"Limits" default:"64m" placeholder:"SIZE" help:"Memory for registrations (${default})."`
	MaxConnections     int           `group:"Limits" default:"16384" placeholder:"N" help:"Open connections (${default})."`
	DiskThreads        int           `group:"Limits" default:"16" placeholder:"N" help:"Reads that may wait for one --dir (${default})."`
	IdleTimeout        time.Duration `group:"Limits" default:"120s" placeholder:"DURATION" help:"Close a connection on which nothing moves (${default})."`
	StopTimeout        time.Duration `group:"Limits" default:"5s" placeholder:"DURATION" help:"Time for replies in flight after SIGTERM (${default})."`

	LogLevel  slog.Level `group:"Logging" default:"info" placeholder:"LEVEL" help:"debug, info, warn or error (${default})."`
	LogFormat string     `group:"Logging" default:"text" enum:"text,json" placeholder:"FORMAT" help:"text or json (${default})."`
}

// Validate is called by the parser. The node checks the other limits.
func (c *serveCommand) Validate() error {
	if c.StopTimeout < 0 {
		return errors.New("--stop-timeout cannot be negative")
	}
	return nil
}

func (c *serveCommand) Run(ctx context.Context) error {
	// Otherwise the first line after the log's reader has gone ends the process.
	signal.Ignore(syscall.SIGPIPE)
	log := c.logger()
	config, err := c.nodeConfig(log)
	if err != nil {
		return err
	}
	addrs, err := c.resolveAddrs()
	if err != nil {
		return err
	}
	// The budgets bound what is live; this keeps garbage from doubling it.
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), settings.MemoryLimit(config)))

	n, err := node.Open(config)
	if _, wrong := errors.AsType[node.ConfigError](err); wrong {
		return wrongCall{err}
	} else if err != nil {
		return err
	}
	listeners, err := listen(addrs)
	if err != nil {
		return errors.Join(err, n.Close())
	}

	serving, ctx := errgroup.WithContext(ctx)
	for _, listener := range listeners {
		log.Info("listening", "addr", listener.Addr().String())
		serving.Go(func() error { return n.Serve(listener) })
	}
	log.Info("serving", "version", version(), "dirs", config.Dirs, "data_dir", config.DataDir,
		"executors", n.Stats().Executors)
	<-ctx.Done()

	log.Info("stopping")
	stopErr := c.stop(n, log)
	if err := serving.Wait(); !errors.Is(err, server.ErrStopped) {
		return errors.Join(err, stopErr)
	}
	return stopErr
}

func (c *serveCommand) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

func (c *serveCommand) nodeConfig(log *slog.Logger) (config node.Config, err error) {
	config = node.Config{
		Dirs:               c.Dir,
		DataDir:            c.DataDir,
		Memory:             int64(c.Memory),
		MaxRequestSize:     int64(c.MaxRequestSize),
		RegistrationMemory: int64(c.RegistrationMemory),
		MaxConnections:     c.MaxConnections,
		DiskThreads:        c.DiskThreads,
		IdleTimeout:        c.IdleTimeout,
		ExpireAfter:        c.ExpireAfter,
		Logger:             log,
	}
	if len(config.Dirs) == 0 {
		config.Dirs = settings.DefaultDirs()
	}
	if config.DataDir == "" {
		config.DataDir, err = settings.DefaultDataDir()
	}
	return config, err
}

func (c *serveCommand) resolveAddrs() (addrs []*net.TCPAddr, _ error) {
	for _, name := range c.Listen {
		addr, err := net.ResolveTCPAddr("tcp", string(name))
		if err != nil {
			return nil, fmt.Errorf("--listen: %w", err)
		}
		if !addr.IP.IsLoopback() && !c.NoAuth {
			return nil, wrongCall{fmt.Errorf("--listen %q would let any host that reaches it read and delete "+
				"shuffle files: add --no-auth if the network is trusted", name)}
		}
		addrs = append(addrs, addr)
	}
	if len(addrs) == 0 {
		return nil, wrongCall{errors.New("--listen is empty")}
	}
	return addrs, nil
}

func listen(addrs []*net.TCPAddr) (listeners []net.Listener, _ error) {
	for _, addr := range addrs {
		// With "tcp", 0.0.0.0 and [::] would each claim both families.
		family := "tcp"
		if addr.IP.To4() != nil {
			family = "tcp4"
		} else if addr.IP != nil && len(addrs) > 1 {
			family = "tcp6"
		}
		listener, err := net.ListenTCP(family, addr)
		if err != nil {
			for _, opened := range listeners {
				_ = opened.Close()
			}
			return nil, fmt.Errorf("%w: stop what holds the address, or choose another --listen", err)
		}
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

// stop does not let a hung disk keep the process alive. All that was
// acknowledged is stored already.
func (c *serveCommand) stop(n *node.Node, log *slog.Logger) error {
	const grace = 2 * time.Second
	watchdog := time.AfterFunc(c.StopTimeout+grace, func() {
		log.Error("exiting while a disk still hangs", "dirs", n.Stats().UnhealthyDirs)
		os.Exit(exitFailure)
	})
	defer watchdog.Stop()

	ctx, cancel := context.WithTimeout(context.Background(), c.StopTimeout)
	defer cancel()
	err := n.Shutdown(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		log.Warn("closed connections that still had replies in flight")
		err = nil
	}
	stats := n.Stats()
	log.Info("stopped", "sendfile_bytes", stats.SendfileBytes, "copied_bytes", stats.CopiedBytes)
	return err
}
