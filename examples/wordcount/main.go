// Command wordcount counts words by map, upload, fetch and reduce.
//
//	go run ./examples/wordcount LICENSE docs/*.md
//	go run ./examples/wordcount -push LICENSE docs/*.md
//	go run ./examples/wordcount -nodes host1:7337,host2:7337 FILE...
//	go run ./examples/wordcount -registry host1:7339,host2:7339 FILE...
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	nodes := flag.String("nodes", "", "blockd `addresses`, with commas between; by default it runs a node of its own")
	registries := flag.String("registry", "", "`addresses` of registries that know the nodes, in place of -nodes")
	push := flag.Bool("push", false, "have the nodes merge each partition, so that a reducer reads a few large chunks")
	top := flag.Int("top", 10, "how many of the commonest words to print; 0 for all")
	flag.Parse()
	if flag.NArg() == 0 || *top < 0 || (*nodes != "" && *registries != "") {
		log.Print("usage: wordcount [-nodes ADDR,... | -registry ADDR,...] [-push] [-top N] FILE...")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, cluster{split(*nodes), split(*registries)}, flag.Args(), *top, *push)
	stop()
	if err != nil {
		log.Fatal("wordcount: ", err)
	}
}

func split(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

func run(ctx context.Context, out io.Writer, where cluster, files []string, top int, push bool) (err error) {
	if len(where.nodes)+len(where.registries) == 0 {
		addr, stop, startErr := startNode()
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
		where.nodes = []string{addr}
	}
	counts, err := countWords(ctx, where, files, push)
	if err != nil {
		return err
	}
	ranking := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], strings.Compare(a, b))
	})
	for _, word := range ranking[:min(cmp.Or(top, len(ranking)), len(ranking))] {
		if _, err := fmt.Fprintf(out, "%7d %s\n", counts[word], word); err != nil {
			return err
		}
	}
	return nil
}
