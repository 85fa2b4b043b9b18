package spark_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/blockd/blockd/internal/testkit/spark"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// unpack is the part of micromamba that matters here: $5 is the prefix and $9 is pyspark=VERSION.
const unpack = `PATH=/usr/bin:/bin; mkdir -p "$5/pyspark/jars" && touch "$5/pyspark/jars/spark-core_2.13-${9#*=}.jar"`

// emptyMachine has no Spark, and no programs but those that the returned function adds.
func emptyMachine(t *testing.T) (addProgram func(name, script string)) {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"PATH", "HOME", "XDG_CACHE_HOME"} {
		t.Setenv(name, dir)
	}
	t.Setenv("SPARK_HOME", "")
	t.Setenv("JAVA_HOME", "")
	return func(name, script string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
}

func wantFailure(t *testing.T, text string) {
	t.Helper()
	if _, err := spark.All(t.Context()); err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("All = %v; want an error with %q", err, text)
	}
}

func TestMissingToolsAreNamed(t *testing.T) {
	addProgram := emptyMachine(t)
	wantFailure(t, "needs a JDK")
	addProgram("java", "")
	wantFailure(t, "install micromamba")
}

func TestOnlyAFinishedInstallCounts(t *testing.T) {
	addProgram := emptyMachine(t)
	addProgram("java", "")
	addProgram("micromamba", unpack+"; echo disk full; exit 1")
	wantFailure(t, "disk full")
	wantFailure(t, "disk full")

	for _, micromamba := range []string{unpack, "echo installed twice; exit 1"} {
		addProgram("micromamba", micromamba)
		all, err := spark.All(t.Context())
		if err != nil || len(all) != 2 || all[0].Major() != "3" || all[1].Major() != "4" {
			t.Fatalf("All = %v, %v; want a Spark 3 and a Spark 4", all, err)
		}
	}
}

func TestSparkHomeComesFirst(t *testing.T) {
	emptyMachine(t)("java", "")
	home := t.TempDir()
	t.Setenv("SPARK_HOME", home)
	wantFailure(t, "no Spark in "+home)

	if err := os.MkdirAll(filepath.Join(home, "jars", "spark-core_2.13-4.2.0-preview1.jar"), 0o750); err != nil {
		t.Fatal(err)
	}
	all, err := spark.All(t.Context())
	if err != nil || len(all) != 1 || all[0].Home != home || all[0].Version != "4.2.0-preview1" {
		t.Fatalf("All = %v, %v; want only the Spark in %s", all, err, home)
	}
}
