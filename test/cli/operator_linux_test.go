package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/blockd/blockd/internal/testkit/daemon"
	"github.com/blockd/blockd/internal/testkit/testnode"
)

func TestEndAsksOnATerminal(t *testing.T) {
	process, e := serve(t, daemon.Options{})
	const endOfFile = "\x04"
	for _, keys := range []string{"\n", "no\n", "y" + endOfFile + endOfFile, "Y\n"} {
		shown, err := typeOnTerminal(t, operate(t, process.Addr, "end", testnode.App), keys)
		agreed, deleted := keys == "Y\n", len(pathsIn(t, filepath.Dir(e.Files.Dirs[0]))) == 0
		if (err == nil) != agreed || deleted != agreed || !strings.Contains(string(shown), "[y/N]") {
			t.Fatalf("after %q it ended with %v:\n%s", keys, err, shown)
		}
	}
}
