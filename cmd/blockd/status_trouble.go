package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/blockd/blockd/protocol/nodepb"
)

// troubles says what deserves attention, the worst first, by the rules of the status page.
func (s samples) troubles() (found []string) {
	if !s.now.GetServing() {
		found = append(found, "it is not accepting connections")
	}
	for _, disk := range s.now.GetDisks() {
		if disk.GetProblem() != "" {
			found = append(found, disk.GetPath()+": "+disk.GetProblem())
		}
	}
	for _, disk := range s.now.GetDisks() {
		if disk.GetProblem() == "" && isFilling(disk) {
			found = append(found, fmt.Sprintf("%s has only %s free", disk.GetPath(), showBytes(disk.GetFree())))
		}
	}
	for _, budget := range s.now.GetBudgets() {
		if isTight(budget) {
			found = append(found, fmt.Sprintf("the budget for %s is %s used",
				showName(budget.GetName()), showShare(budget.GetUsed(), budget.GetLimit())))
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(s.now.GetFailures())) {
		if n := s.newFailures(reason); n > 0 {
			found = append(found, fmt.Sprintf("failures just now: %s (%d)", showName(reason), n))
		}
	}
	return found
}

func isFilling(disk *nodepb.Disk) bool { return disk.GetFree() < disk.GetSize()/10 }

// isTight passes over the caches, which are meant to be full.
func isTight(budget *nodepb.Budget) bool {
	isCache := budget.GetName() == nodepb.CacheMemory || budget.GetName() == nodepb.OpenFiles
	return !isCache && budget.GetLimit() > 0 && budget.GetUsed() >= budget.GetLimit()-budget.GetLimit()/10
}
