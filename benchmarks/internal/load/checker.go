package load

import (
	"errors"
	"fmt"

	"github.com/blockd/blockd/benchmarks/internal/dataset"
)

var errWrongBytes = errors.New("wrong bytes")

// checker is a writer that accepts only the bytes of one block, in order.
type checker struct {
	key dataset.Key
	at  int
}

func (c *checker) Write(part []byte) (int, error) {
	if !c.key.Matches(c.at, part) {
		return 0, fmt.Errorf("%w between offsets %d and %d", errWrongBytes, c.at, c.at+len(part))
	}
	c.at += len(part)
	return len(part), nil
}
