//go:build spark

package spark_test

import "hash/crc32"

// The shape of jobs/RecordShuffle.java.
const (
	recordSize     = 1024
	recordMaps     = 8
	recordReducers = 4
)

// recordSums is the answer of jobs/RecordShuffle.java, worked out without a shuffle.
func recordSums(records int64) []int64 {
	sums := make([]int64, recordReducers)
	value := make([]byte, recordSize)
	for key := range records {
		state := uint64(key)
		for i := range value {
			state = state*6364136223846793005 + 1442695040888963407
			value[i] = byte(state >> 56)
		}
		sums[key%recordReducers] += int64(crc32.ChecksumIEEE(value))
	}
	return sums
}

// orderTotals is the answer of jobs/OrderJoin.java, worked out without a join.
func orderTotals(orders int64) []int64 {
	const customers, regions = 1000, 7
	totals := make([]int64, regions)
	for order := range orders {
		totals[order%customers%regions] += order
	}
	return totals
}
