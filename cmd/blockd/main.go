// Command blockd serves and fetches Apache Spark's shuffle blocks.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode"

	"github.com/alecthomas/kong"
)

const (
	exitFailure   = 1
	exitWrongCall = 2
)

type commands struct {
	Serve   serveCommand   `cmd:"" help:"Serve executors' shuffle files, in place of Spark's External Shuffle Service."`
	Fetch   fetchCommand   `cmd:"" help:"Fetch Spark blocks from blockd or from Spark's service."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	parser := kong.Must(&commands{},
		kong.Name("blockd"),
		kong.Description("blockd moves blocks between machines, in Apache Spark's wire protocol."),
		kong.DefaultEnvars("BLOCKD"),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	command, err := parser.Parse(os.Args[1:])
	if err != nil {
		parser.Errorf("%s", printable(err.Error()))
		fmt.Fprintln(os.Stderr, `Run "blockd --help" for usage.`)
		return exitWrongCall
	}
	if err := command.Run(); err != nil {
		parser.Errorf("%s", printable(err.Error()))
		if _, wrong := errors.AsType[wrongCall](err); wrong {
			return exitWrongCall
		}
		return exitFailure
	}
	return 0
}

// printable keeps text that an error quotes from commanding the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// wrongCall is a mistake on the command line that only running finds.
type wrongCall struct{ error }
