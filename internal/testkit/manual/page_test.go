//go:build ops

package manual_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/blockd/blockd/internal/testkit/manual"
)

func TestCommandsOfAPage(t *testing.T) {
	want := []string{"one  # it's first", "two \\\n  --flag", "cat <<'EOF'\n\n# kept\nEOF", "echo 'a\nb'", "last"}
	page := "```go\nnot()\n```\n\n```sh\n# dropped\n" + strings.Join(want[:2], "\n\n") + "\n```\n\n1. A step:\n" +
		strings.ReplaceAll("\n```sh\n"+strings.Join(want[2:], "\n")+"\n```", "\n", "\n   ") + "\n"
	if got := manual.Commands(t, manual.Fenced(page)["sh"]...); !slices.Equal(got, want) {
		t.Errorf("the commands are %q; want %q", got, want)
	}
}
