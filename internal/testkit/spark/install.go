package spark

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// install returns the home of a release in the user's cache, first fetching it if need be.
// conda-forge's PySpark package carries all of Spark's jars and scripts, and they need no Python.
func install(ctx context.Context, version string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "blockd", "spark-"+version)
	home := filepath.Join(prefix, "pyspark")
	if exists(prefix) {
		return home, nil
	}
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return "", fmt.Errorf("install micromamba, or set SPARK_HOME to a Spark that you have: %w", err)
	}

	// Only a finished install is renamed into place, so an interrupted one is never taken for Spark.
	if err := os.MkdirAll(filepath.Dir(prefix), 0o750); err != nil {
		return "", err
	}
	staging, err := os.MkdirTemp(filepath.Dir(prefix), "partial-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(staging)
	staged := filepath.Join(staging, "prefix")
	if err := run(ctx, micromamba, "create", "-y", "-q", "-p", staged, "-c", "conda-forge", "--no-deps", "pyspark="+version); err != nil {
		return "", err
	}
	if _, err := open(filepath.Join(staged, "pyspark")); err != nil {
		return "", err
	}
	// Losing a race with another installer is no failure.
	if err := os.Rename(staged, prefix); err != nil && !exists(prefix) {
		return "", err
	}
	return home, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func run(ctx context.Context, program string, args ...string) error {
	if output, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w:\n%s", filepath.Base(program), err, output)
	}
	return nil
}
