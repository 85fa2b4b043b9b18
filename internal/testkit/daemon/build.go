package daemon

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

const module = "github.com/blockd/blockd"

// Build compiles cmd/blockd into dir and returns the binary's path.
func Build(ctx context.Context, dir string) (string, error) {
	binary, err := filepath.Abs(filepath.Join(dir, "blockd"))
	if err != nil {
		return "", err
	}
	// Built from its own root, the binary has its own dependencies' versions
	// even when the caller is another module, as the benchmarks are.
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find module %s from the working directory: %w", module, err)
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "./cmd/blockd")
	build.Dir = strings.TrimSpace(string(root))
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build blockd: %w:\n%s", err, output)
	}
	return binary, nil
}
