package budget

import (
	"cmp"
	"slices"
	"time"
)

const (
	// patience is how long a holder may make no progress while others wait, and
	// how long a waiter stands behind holders that are far larger.
	patience = time.Second
	// reclaimGap lets the victims of one round let go before the next is counted.
	reclaimGap = 50 * time.Millisecond
)

// reclaim evicts the largest holders that are fair game, until the first
// waiter would fit.
func (p *Pool) reclaim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiters) == 0 || time.Since(p.reclaimedAt) < reclaimGap {
		return
	}
	p.reclaimedAt = time.Now()

	first := p.waiters[0]
	overdue := time.Since(first.since) >= patience
	short := p.used.Load() + first.amount - p.ceiling(first.total)
	// A round visits every account, so it makes room for more than one small waiter.
	short += p.size / 32

	for _, h := range p.largestFirst() {
		if short <= 0 {
			return
		}
		if h.account == first.account {
			continue
		}
		if (overdue && h.held > 2*max(first.total, modest)) || h.account.holder.Quiet() >= patience {
			h.account.evicted = true
			h.account.holder.Evict()
			short -= h.held
		}
	}
}

type holding struct {
	account *Account
	held    int64
}

func (p *Pool) largestFirst() []holding {
	var holdings []holding
	for a := range p.accounts {
		if held := a.held.Load(); held > 0 && !a.evicted {
			holdings = append(holdings, holding{a, held})
		}
	}
	slices.SortFunc(holdings, func(a, b holding) int { return cmp.Compare(b.held, a.held) })
	return holdings
}
