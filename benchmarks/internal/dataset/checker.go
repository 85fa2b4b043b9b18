package dataset

import (
	"errors"
	"fmt"
)

// ErrWrongBytes means that a server sent something else than was asked for.
var ErrWrongBytes = errors.New("wrong bytes")

// Checker is a writer that accepts only the bytes of one block, in order.
type Checker struct {
	Key Key
	At  int
}

func (c *Checker) Write(part []byte) (int, error) {
	if !c.Key.Matches(c.At, part) {
		return 0, fmt.Errorf("%w between offsets %d and %d", ErrWrongBytes, c.At, c.At+len(part))
	}
	c.At += len(part)
	return len(part), nil
}
