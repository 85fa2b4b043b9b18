package storage

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/internal/testkit/wiretest"
	"github.com/blockd/blockd/shuffle/node"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestJobsStoreBlocksAndNoticeWrongOnes(t *testing.T) {
	const size = 1 << 20
	source, zeros := filepath.Join(t.TempDir(), "source"), filepath.Join(t.TempDir(), "zeros")
	wiretest.Must(t, WriteSource(source, size))
	wiretest.Must(t, os.WriteFile(zeros, make([]byte, size), 0o600))
	peer := httptest.NewServer(Handler(t.TempDir()))
	defer peer.Close()

	for _, job := range []Job{{Addr: peer.Listener.Addr().String(), HTTP: true}, {Addr: testnode.Start(t, node.Config{}).Addr}} {
		for _, job.Blocks = range []Blocks{{Count: 9, Workers: 4, Size: 4096}, {Count: 1, Workers: 1, Size: size}, {Count: 1, Workers: 1, Size: 3 * size}} {
			for _, step := range []struct {
				action   Action
				source   string
				succeeds bool
			}{
				{Get, source, false},
				{Put, source, true},
				{Get, source, true},
				{Compare, source, true},
				{Compare, zeros, false},
			} {
				job.Action, job.Source = step.action, step.source
				if _, err := job.Run(t.Context()); (err == nil) != step.succeeds {
					t.Errorf("%+v gave %v", job, err)
				}
			}
		}
	}
}
