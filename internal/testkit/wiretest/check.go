package wiretest

import (
	"bytes"
	"errors"
	"testing"
)

// Must ends the test on an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Equal ends the test unless got is want.
func Equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// SameBytes ends the test unless got is want.
func SameBytes(tb testing.TB, got, want []byte) {
	tb.Helper()
	if !bytes.Equal(got, want) {
		tb.Fatalf("got %d bytes (%.40q), want %d (%.40q)", len(got), got, len(want), want)
	}
}

// ErrorIs ends the test unless err matches want.
func ErrorIs(tb testing.TB, err, want error) {
	tb.Helper()
	if !errors.Is(err, want) {
		tb.Fatalf("got error %v, want %v", err, want)
	}
}

// ErrorAs ends the test unless err holds an E.
func ErrorAs[E error](tb testing.TB, err error) E {
	tb.Helper()
	found, ok := errors.AsType[E](err)
	if !ok {
		tb.Fatalf("got error %v, want a %T", err, found)
	}
	return found
}
