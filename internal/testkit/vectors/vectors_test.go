package vectors_test

import (
	"testing"

	"github.com/blockd/blockd/internal/testkit/vectors"
)

// Other tests loop over the entries, and would pass if some went missing.
func TestEveryEntryIsLoaded(t *testing.T) {
	got := [...]int{len(vectors.Transport()) + len(vectors.Block()), len(vectors.Bitmaps()), len(vectors.Paths()), len(vectors.Checksums())}
	if want := [...]int{108, 11, 22, 9}; got != want {
		t.Errorf("got %v messages, bitmaps, paths and checksums, want %v", got, want)
	}
}
