package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/blockd/blockd/benchmarks/internal/dataset"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEveryLibraryEchoes(t *testing.T) {
	for _, stack := range []Stack{{Library: Blockd}, {Library: Blockd, Pool: true}, {Library: GRPC}, {Library: DRPC}} {
		t.Run(fmt.Sprintf("%+v", stack), func(t *testing.T) {
			round := Round{Plan: Plan{Callers: 8}, Stack: stack, Addr: serve(t, Service{Stack: stack})}
			var generator Generator
			defer generator.Close()
			if outcome, err := generator.Run(t.Context(), round); err != nil || outcome.Calls < round.Callers {
				t.Errorf("got %+v, %v", outcome, err)
			}
		})
	}
}

func TestOneWrongByteInTheFileFailsTheRound(t *testing.T) {
	plan := Plan{Callers: 1, FileSize: 3<<20 + 1, FileKey: 7}
	for _, stack := range []Stack{
		{Library: Blockd}, {Library: Blockd, Lanes: true}, {Library: GRPC}, {Library: GRPC, Apart: true, Raw: true},
	} {
		t.Run(fmt.Sprintf("%+v", stack), func(t *testing.T) {
			path, content := filepath.Join(t.TempDir(), "file"), plan.FileKey.Append(nil, int(plan.FileSize))
			write(t, path, content)
			round := Round{Plan: plan, Stack: stack, Addr: serve(t, Service{stack, path})}
			var generator Generator
			defer generator.Close()
			if outcome, err := generator.Run(t.Context(), round); err != nil || outcome.Bytes != plan.FileSize {
				t.Fatalf("sound file: %+v, %v", outcome, err)
			}
			content[len(content)-1] ^= 1
			write(t, path, content)
			if _, err := generator.Run(t.Context(), round); !errors.Is(err, dataset.ErrWrongBytes) {
				t.Errorf("spoilt file: got %v", err)
			}
		})
	}
}

// forgetful gives every caller the first one's echo, and sends no file.
type forgetful struct{}

func (forgetful) echo(context.Context, int, *message) (*message, error) {
	return &message{Value: dataset.Key(0).Append(nil, MessageSize)}, nil
}
func (forgetful) download(context.Context, int64, io.Writer) error { return nil }
func (forgetful) close()                                           {}

func TestWrongRepliesFailTheRound(t *testing.T) {
	generator := Generator{forgetful{}}
	for plan, want := range map[Plan]error{{Callers: 2}: dataset.ErrWrongBytes, {FileSize: 100}: io.ErrUnexpectedEOF} {
		if _, err := generator.Run(t.Context(), Round{Plan: plan}); !errors.Is(err, want) {
			t.Errorf("%+v: got %v, want %v", plan, err, want)
		}
	}
}

func serve(t *testing.T, service Service) (addr string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error, 1)
	go func() { served <- service.Serve(t.Context(), listener) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return listener.Addr().String()
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
}
