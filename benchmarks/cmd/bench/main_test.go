package main

import (
	"strings"
	"testing"
)

func TestOnlyAFullRunWritesUnasked(t *testing.T) {
	for args, want := range map[string]bool{
		"":                  true,
		"--cache /scratch":  true,
		"--rows 1k":         false,
		"--servers blockd":  false,
		"--duration 1ms":    false,
		"--rows 1k --write": true,
	} {
		b, err := parse(strings.Fields(args))
		if err != nil || b.Write != want {
			t.Errorf("%q: got %+v, %v; want Write %v", args, b, err, want)
		}
	}
}

func TestBadFlagsAreRefused(t *testing.T) {
	for _, args := range []string{"--rows 1k,2k", "--servers other", "--rounds 0", "--duration 0s"} {
		if _, err := parse(strings.Fields(args)); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}
