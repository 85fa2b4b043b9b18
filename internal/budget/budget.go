// Package budget shares a fixed amount of memory between connections.
//
// A plain semaphore would let peers that take memory and then stall starve
// everyone else. So a pool keeps a reserve for accounts that hold little,
// serves the smallest waiter first, and evicts holders that stand in the way.
package budget

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// modest is the most that an account may hold and still draw on the reserve.
const modest = 512 << 10

// Pool is the memory that its accounts share.
type Pool struct {
	size    int64
	used    atomic.Int64
	waiting atomic.Int32 // len(waiters), so that Take and Give need no lock while it is 0

	mu          sync.Mutex
	accounts    map[*Account]struct{}
	waiters     []*waiter // smallest total first
	reclaimedAt time.Time
}

// Holder is the owner of an account.
type Holder interface {
	// Quiet is the time since the holder last made progress.
	Quiet() time.Duration
	// Evict makes the holder end soon. It must not block or call the pool.
	Evict()
}

// Account is one holder's part of a pool.
type Account struct {
	pool    *Pool
	holder  Holder
	held    atomic.Int64
	evicted bool // under pool.mu
}

type waiter struct {
	account *Account
	amount  int64
	total   int64 // what the account would hold
	since   time.Time
	granted chan struct{}
}

// New returns a pool of size bytes.
func New(size int64) *Pool {
	return &Pool{size: size, accounts: map[*Account]struct{}{}}
}

// Used is what all accounts hold.
func (p *Pool) Used() int64 { return p.used.Load() }

// Open adds an account, which the holder must close.
func (p *Pool) Open(holder Holder) *Account {
	a := &Account{pool: p, holder: holder}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.accounts[a] = struct{}{}
	return a
}

// Close takes the account off the pool's books. What it took must still be given back.
func (a *Account) Close() {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	delete(a.pool.accounts, a)
}

// TryTake takes memory that the holder can do without. It succeeds only while
// the pool is less than half used.
func (a *Account) TryTake(amount int64) bool {
	return a.takeBelow(amount, a.pool.size/2)
}

// Take waits until amount bytes are free, and takes them.
func (a *Account) Take(ctx context.Context, amount int64) error {
	p := a.pool
	total := a.held.Load() + amount
	if (total <= modest || p.waiting.Load() == 0) && a.takeBelow(amount, p.ceiling(total)) {
		return nil
	}
	if amount > p.ceiling(total) {
		return fmt.Errorf("%d bytes are more than a memory budget of %d can give", amount, p.size)
	}
	w := &waiter{account: a, amount: amount, total: total, since: time.Now(), granted: make(chan struct{})}
	p.join(w)
	retry := time.NewTicker(patience / 4)
	defer retry.Stop()
	for {
		p.reclaim()
		select {
		case <-w.granted:
			return nil
		case <-retry.C:
		case <-ctx.Done():
			if !p.leave(w) {
				a.Give(amount)
			}
			return context.Cause(ctx)
		}
	}
}

// Give returns memory that was taken.
func (a *Account) Give(amount int64) {
	p := a.pool
	a.held.Add(-amount)
	p.used.Add(-amount)
	if p.waiting.Load() > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.grant()
	}
}

// ceiling is how full an account that would hold total bytes may make the pool.
func (p *Pool) ceiling(total int64) int64 {
	if total <= modest {
		return p.size
	}
	return p.size - p.size/4
}

func (a *Account) takeBelow(amount, ceiling int64) bool {
	for {
		used := a.pool.used.Load()
		if used+amount > ceiling {
			return false
		}
		if a.pool.used.CompareAndSwap(used, used+amount) {
			a.held.Add(amount)
			return true
		}
	}
}

func (p *Pool) join(w *waiter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Searching for total+1 puts w behind its equals.
	at, _ := slices.BinarySearchFunc(p.waiters, w.total+1, func(other *waiter, total int64) int {
		return cmp.Compare(other.total, total)
	})
	p.waiters = slices.Insert(p.waiters, at, w)
	p.waiting.Add(1)
	p.grant()
}

// leave reports whether w was still waiting.
func (p *Pool) leave(w *waiter) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.Index(p.waiters, w)
	if at < 0 {
		return false
	}
	p.waiters = slices.Delete(p.waiters, at, at+1)
	p.waiting.Add(-1)
	p.grant()
	return true
}

func (p *Pool) grant() {
	for len(p.waiters) > 0 {
		w := p.waiters[0]
		if !w.account.takeBelow(w.amount, p.ceiling(w.total)) {
			return
		}
		close(w.granted)
		p.waiters[0] = nil
		p.waiters = p.waiters[1:]
		p.waiting.Add(-1)
	}
}
