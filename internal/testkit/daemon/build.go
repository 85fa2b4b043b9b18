package daemon

import (
	"context"
	"fmt"
	"log"
	"os"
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

// WithBinary is for a TestMain. It sets *binary to a fresh build, calls run, and deletes the build.
func WithBinary(binary *string, run func() int) {
	dir, err := os.MkdirTemp("", "blockd-test")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	if *binary, err = Build(context.Background(), dir); err != nil {
		log.Panic(err)
	}
	run()
}
