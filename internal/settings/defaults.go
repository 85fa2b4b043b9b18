// Package settings works out what the daemon uses where no flag says.
package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/blockd/blockd/shuffle/node"
)

// DefaultDirs are where Spark's executors put their files when nothing else is set.
func DefaultDirs() []string {
	var dirs []string
	for dir := range strings.SplitSeq(os.Getenv("SPARK_LOCAL_DIRS"), ",") {
		if dir = strings.TrimSpace(dir); dir != "" {
			dirs = append(dirs, dir)
		}
	}
	if len(dirs) == 0 {
		return []string{os.TempDir()}
	}
	return dirs
}

// DefaultDataDir is blockd in the user's state directory, as XDG defines it.
func DefaultDataDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "blockd"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w: give --data-dir", err)
	}
	return filepath.Join(home, ".local", "state", "blockd"), nil
}

// MemoryLimit is where the garbage collector should work harder rather than let
// the heap grow: at the budget, and a quarter more for everything outside it.
func MemoryLimit(config node.Config) int64 {
	const runtime = 16 << 20
	return config.Memory + config.Memory/4 + runtime
}
