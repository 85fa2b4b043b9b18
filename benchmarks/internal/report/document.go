package report

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

const documentMode = 0o644

// Update rewrites what lies between <!-- bench:NAME --> and <!-- /bench:NAME --> in a Markdown file, and keeps the rest.
// A section without markers is added at the end, from where it can be moved.
func Update(path string, sections []Section) error {
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	text := string(old)
	for _, s := range sections {
		begin, end := "<!-- bench:"+s.Name+" -->", "<!-- /bench:"+s.Name+" -->"
		if !strings.Contains(text, begin) {
			text += "\n" + begin + end + "\n"
		}
		before, rest, _ := strings.Cut(text, begin)
		_, after, closed := strings.Cut(rest, end)
		if !closed {
			return fmt.Errorf("%s has %s but no %s after it", path, begin, end)
		}
		text = before + begin + "\n\n" + s.Text + "\n" + end + after
	}
	return os.WriteFile(path, []byte(text), documentMode)
}
