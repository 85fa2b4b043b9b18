package cli_test

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/blockd/blockd/internal/testkit/testnode"
	"github.com/blockd/blockd/shuffle/node"
)

// TestScripts runs testdata/*.txtar beside a service at $SERVER.
func TestScripts(t *testing.T) {
	e := testnode.Start(t, node.Config{}).Executor(t, "0")
	e.WriteMap(1, "red\n", "", "blue\n")
	must(t, e.Files.WriteFile("rdd_2_3", []byte("cached\n")))
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(binary)+":"+env.Getenv("PATH"))
			env.Setenv("BLOCKD_ADMIN", "off")
			env.Setenv("SERVER", e.Addr)
			env.Setenv("NOT_UTF8", "\xff")
			env.Setenv("CSI", "\u009b")
			env.Setenv("ESCAPE", "\x1b")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits is exec that wants an exact status: exits STATUS PROGRAM ARGS...
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d", status)
	}
}
