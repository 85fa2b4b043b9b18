package load

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/blockd/blockd/benchmarks/internal/dataset"
)

func TestAChunkMustBeWholeBlocksOnceEach(t *testing.T) {
	const size = 100
	first, second := dataset.Key(1).Append(nil, size), dataset.Key(2).Append(nil, size)
	spoilt := bytes.Clone(second)
	spoilt[size-1] ^= 1
	for name, test := range map[string]struct {
		chunk []byte
		want  error
	}{
		"sound":     {slices.Concat(second, first), nil},
		"twice":     {slices.Concat(first, first), dataset.ErrWrongBytes},
		"foreign":   {dataset.Key(3).Append(nil, size), dataset.ErrWrongBytes},
		"spoilt":    {slices.Concat(first, spoilt), dataset.ErrWrongBytes},
		"cut short": {slices.Concat(first, second[:size-1]), dataset.ErrWrongBytes},
	} {
		job := Job{block: make([]byte, size)}
		err := job.tickOff(bytes.NewReader(test.chunk), int64(len(test.chunk)), map[dataset.Key]bool{1: true, 2: true})
		if !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}
