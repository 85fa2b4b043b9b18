package cli_test

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/shuffle"
)

// hold listens as a socket unit does: it accepts nothing, and returns a descriptor to pass on.
func hold(t *testing.T, network, addr string) (*os.File, string) {
	t.Helper()
	listener, err := net.Listen(network, addr)
	must(t, err)
	defer listener.Close()
	socket, ok := listener.(interface{ File() (*os.File, error) })
	if !ok {
		t.Fatalf("a %T has no descriptor", listener)
	}
	file, err := socket.File()
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file, listener.Addr().String()
}

func socketPath(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // the test's own has too long a path for a socket
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "socket")
}

// activated is `blockd serve` as systemd starts it. The shell's exec keeps the process id.
func activated(t *testing.T, socket *os.File, args ...string) *exec.Cmd {
	t.Helper()
	cmd := blockd(t, append([]string{"serve", "--admin", "off"}, args...)...)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"`, "sh"}, cmd.Args...)
	cmd.ExtraFiles = []*os.File{socket}
	return cmd
}

func TestRestartUnderAHeldSocketRefusesNobody(t *testing.T) {
	socket, addr := hold(t, "tcp", "127.0.0.1:0")
	root, state := t.TempDir(), t.TempDir()
	run := func() func() error { return start(t, activated(t, socket, "--dir", root, "--data-dir", state)).Stop }
	stop := run()
	e := testnode.NewExecutor(t, addr, root, "0")
	e.WriteMap(1, "a", "b")

	var dials atomic.Int64
	var dialling sync.WaitGroup
	ctx, finish := context.WithTimeout(t.Context(), time.Minute)
	defer dialling.Wait()
	defer finish()
	dialling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			conn, err := net.DialTimeout("tcp", addr, time.Minute)
			if err != nil {
				t.Errorf("dial %d: %v", dials.Load(), err)
				return
			}
			dials.Add(1)
			_ = conn.Close()
		}
	})

	for range 3 {
		must(t, stop())
		// With no retry, only a connection that waited out the gap can bring the block.
		connected := make(chan struct{})
		noteConnected := sync.OnceFunc(func() { close(connected) })
		config := shuffle.Config{RetryFor: -1}
		config.Transport.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			defer noteConnected()
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		}
		e.Client = testnode.NewClient(t, config)
		var fetching sync.WaitGroup
		fetching.Go(func() { e.Want(shuffle.ShuffleBlock(0, 1, 1), "b") })
		<-connected
		for before := dials.Load(); dials.Load() < before+2 && !t.Failed() && ctx.Err() == nil; {
			time.Sleep(5 * time.Millisecond)
		}
		stop = run()
		fetching.Wait()
		e.Client.Close()
	}

	finish()
	dialling.Wait()
	must(t, stop())
	must(t, socket.Close())
	if _, err := net.Dial("tcp", addr); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("with the socket let go, a dial gives %v; want it refused", err)
	}
}

func TestHeldSocketsThatAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		network, addr, want string
		flags               []string
	}{
		"open to other hosts": {"tcp", ":0", "--no-auth", nil},
		"beside --listen":     {"tcp", "127.0.0.1:0", "leave out --listen", []string{"--listen", "127.0.0.1:0"}},
		"not TCP":             {"unix", socketPath(t), "not a TCP listener", nil},
	} {
		t.Run(name, func(t *testing.T) {
			socket, _ := hold(t, c.network, c.addr)
			cmd := activated(t, socket, append(c.flags, "--data-dir", t.TempDir())...)
			output, _ := cmd.CombinedOutput()
			if status := cmd.ProcessState.ExitCode(); status != 2 || !strings.Contains(string(output), c.want) {
				t.Errorf("exit status %d, after %q; want 2, and %q", status, output, c.want)
			}
		})
	}
}

func TestServiceManagerIsNotified(t *testing.T) {
	manager, err := net.ListenPacket("unixgram", socketPath(t))
	must(t, err)
	defer manager.Close()
	must(t, manager.SetDeadline(time.Now().Add(time.Minute)))
	notice := func() string {
		text := make([]byte, 100)
		n, _, err := manager.ReadFrom(text)
		must(t, err)
		return string(text[:n])
	}

	cmd := blockd(t, "serve", "--listen", "127.0.0.1:0", "--admin", "off", "--dir", t.TempDir(), "--data-dir", t.TempDir())
	cmd.Env = []string{"NOTIFY_SOCKET=" + manager.LocalAddr().String()}
	process := start(t, cmd)
	wiretest.Equal(t, "the first notice", notice(), "READY=1")
	must(t, process.Stop())
	wiretest.Equal(t, "the second notice", notice(), "STOPPING=1")
}
