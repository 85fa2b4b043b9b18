package node_test

import (
	"hash/adler32"
	"hash/crc32"
	"os"
	"strings"
	"testing"

	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/protocol/blockmsg"
)

var algorithms = map[string]func([]byte) uint32{
	"ADLER32": adler32.Checksum,
	"CRC32":   crc32.ChecksumIEEE,
	"CRC32C":  func(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) },
}

func TestDiagnosis(t *testing.T) {
	_, e := start(t)
	partitions := [][]byte{[]byte("first"), sparkfiles.Content(1, 200<<10), nil}
	rotten := append([]byte("first"), sparkfiles.Content(2, 200<<10)...)
	for algorithm, sum := range algorithms {
		sums := sparkfiles.ChecksumName(0, 1, algorithm)
		for name, c := range map[string]struct {
			reduce    int32
			file      string
			harm      harm
			lowerCase bool
			noise     uint32 // in the reducer's sum
			want      blockmsg.Cause
		}{
			"all agree":                {reduce: 1, want: blockmsg.CauseChecksumVerifyPass},
			"empty partition":          {reduce: 2, want: blockmsg.CauseChecksumVerifyPass},
			"another partition rots":   {reduce: 0, file: dataName, harm: content(rotten), want: blockmsg.CauseChecksumVerifyPass},
			"reducer differs":          {reduce: 1, noise: 1, want: blockmsg.CauseNetworkIssue},
			"disk differs":             {reduce: 1, file: dataName, harm: content(rotten), want: blockmsg.CauseDiskIssue},
			"both differ":              {reduce: 1, file: dataName, harm: content(rotten), noise: 1, want: blockmsg.CauseDiskIssue},
			"checksums missing":        {reduce: 1, file: sums, harm: nothing, want: blockmsg.CauseUnknownIssue},
			"checksums short":          {reduce: 1, file: sums, harm: offsets(0), want: blockmsg.CauseUnknownIssue},
			"data missing":             {reduce: 1, file: dataName, harm: nothing, want: blockmsg.CauseUnknownIssue},
			"data short":               {reduce: 1, file: dataName, harm: content(rotten[:9]), want: blockmsg.CauseUnknownIssue},
			"unknown algorithm":        {reduce: 1, lowerCase: true, want: blockmsg.CauseUnsupportedChecksumAlgorithm},
			"unknown and data missing": {reduce: 1, lowerCase: true, file: dataName, harm: nothing, want: blockmsg.CauseUnsupportedChecksumAlgorithm},
		} {
			t.Run(algorithm+"/"+name, func(t *testing.T) {
				must(t, e.Files.WriteMap(0, 1, partitions...))
				must(t, e.Files.WriteChecksums(0, 1, algorithm, partitions...))
				if c.harm != nil {
					must(t, os.Remove(e.Files.Path(c.file)))
					must(t, c.harm(e.Files.Path(c.file)))
				}
				asked := algorithm
				if c.lowerCase {
					asked = strings.ToLower(asked)
				}
				got, err := e.Client.Diagnose(t.Context(), e.Executor, block(1, c.reduce), asked, sum(partitions[c.reduce])^c.noise)
				if err != nil || got != c.want {
					t.Errorf("got %v, %v; want %v", got, err, c.want)
				}
			})
		}
	}
}

func TestDiagnosisOfNoSuchBlockFails(t *testing.T) {
	_, e := start(t)
	e.WriteMap(1, "a")
	for mapID, want := range []string{"shuffle_0_0_0.index: no such file", "out of range"} {
		_, err := e.Client.Diagnose(t.Context(), e.Executor, block(int64(mapID), 1), "CRC32", 0)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
