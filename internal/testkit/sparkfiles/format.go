package sparkfiles

import (
	"encoding/binary"
	"fmt"
	"hash/adler32"
	"hash/crc32"
	"math/rand/v2"
)

// IndexName returns the name of a map output's index file.
func IndexName(shuffle int32, mapID int64) string { return mapFileName(shuffle, mapID, "index") }

// DataName returns the name of a map output's data file.
func DataName(shuffle int32, mapID int64) string { return mapFileName(shuffle, mapID, "data") }

// ChecksumName returns the name of a map output's checksum file.
func ChecksumName(shuffle int32, mapID int64, algorithm string) string {
	return mapFileName(shuffle, mapID, "checksum."+algorithm)
}

func mapFileName(shuffle int32, mapID int64, suffix string) string {
	return fmt.Sprintf("shuffle_%d_%d_0.%s", shuffle, mapID, suffix)
}

// Index returns an index file with the given offsets, whether or not they make sense.
func Index(offsets ...int64) []byte {
	b := make([]byte, 0, 8*len(offsets))
	for _, offset := range offsets {
		b = binary.BigEndian.AppendUint64(b, uint64(offset))
	}
	return b
}

var checksums = map[string]func([]byte) uint32{
	"ADLER32": adler32.Checksum,
	"CRC32":   crc32.ChecksumIEEE,
	"CRC32C":  func(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) },
}

// Content returns size pseudo-random bytes that depend only on the seed.
func Content(seed uint64, size int) []byte {
	source := rand.NewPCG(seed, seed)
	b := make([]byte, 0, size+7)
	for len(b) < size {
		b = binary.LittleEndian.AppendUint64(b, source.Uint64())
	}
	return b[:size:size]
}
