package cli_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"unicode"

	"github.com/blockd/blockd/internal/testkit/daemon"
	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/server"
	"github.com/blockd/blockd/shuffle"
)

// hostile would clear a terminal, reverse its text and forge a line.
const hostile = "marker\x1b[2J\u009b2J\u202e\xff\r\x07\ntime=now level=INFO msg=forged"

func wantPlainText(t *testing.T, text string) {
	t.Helper()
	unprintable := func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }
	if !strings.Contains(text, "marker") || strings.ContainsFunc(text, unprintable) || strings.Contains(text, "\ntime=now") {
		t.Errorf("got %q", text)
	}
}

func TestPeersTextStaysTextInTheLog(t *testing.T) {
	process, e := serve(t, daemon.Options{})
	e.ID = hostile
	e.WantFailure(shuffle.RDDBlock(0, 0), "not registered")
	must(t, e.Register())
	e.WriteMap(1, "a")
	_, err := e.Client.Diagnose(t.Context(), e.Executor, shuffle.ShuffleBlock(0, 1, 0), hostile, 0)
	must(t, err)
	if e.Files.Dirs = []string{"/" + hostile + "/" + hostile}; e.Register() == nil {
		t.Error("a directory outside was registered")
	}
	must(t, process.Stop())
	wantPlainText(t, process.Log())
}

func TestServicesTextStaysTextInTheTerminal(t *testing.T) {
	addr := testnode.Impostor(t, func(context.Context, *server.Request) ([]byte, error) { return nil, errors.New(hostile) })
	wantPlainText(t, failure(t, blockd(t, "fetch", "--server", addr, "--exec", "0", "rdd_0_0")))
}
