package load

import (
	"context"
	"embed"
	"os/exec"
	"path/filepath"

	"github.com/blockd/blockd/internal/testkit/spark"
)

//go:embed SparkLoad.java
var javaSource embed.FS

// JavaCommand builds, beneath dir, a program that answers each Round with an Outcome, using Spark's own client.
func JavaCommand(ctx context.Context, d spark.Distribution, dir string) (*exec.Cmd, error) {
	jar, err := d.Compile(ctx, dir, javaSource)
	if err != nil {
		return nil, err
	}
	// Spark's launcher adds the JVM flags that an executor has.
	cmd, err := d.Command(ctx, filepath.Dir(jar), "spark-class", "SparkLoad")
	if err != nil {
		return nil, err
	}
	cmd.Env = append(cmd.Env, "SPARK_DIST_CLASSPATH="+jar)
	return cmd, nil
}
