package child

import (
	"strings"
	"sync"
)

// output is a growing text that others can read and wait on.
type output struct {
	mu    sync.Mutex
	text  strings.Builder
	grown chan struct{} // closed and replaced by each write
}

func newOutput() *output { return &output{grown: make(chan struct{})} }

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	close(o.grown)
	o.grown = make(chan struct{})
	return o.text.Write(b)
}

// snapshot returns the text so far, and a channel that closes when there is more.
func (o *output) snapshot() (string, <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String(), o.grown
}
