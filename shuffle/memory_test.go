package shuffle_test

import (
	"io"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/blockd/blockd/shuffle"
	"github.com/blockd/blockd/shuffle/node"
)

func TestCompressedDownloadsShareTheLeastMemory(t *testing.T) {
	s := newSite(t, node.Config{Memory: 16 << 20})
	s.put("b", noise()[:2*segment])
	// With one attempt, a connection that the server closes to free memory shows.
	impatient := shuffle.NewClient(shuffle.Config{RetryFor: -1})
	defer impatient.Close()
	var downloads errgroup.Group
	for range 24 {
		downloads.Go(func() error {
			r, err := impatient.Get(s.ctx, s.node.Load().Addr, "b", shuffle.GetOptions{Compress: true})
			if err != nil {
				return err
			}
			defer r.Close()
			_, err = io.Copy(io.Discard, r)
			return err
		})
	}
	must(t, downloads.Wait())
}
