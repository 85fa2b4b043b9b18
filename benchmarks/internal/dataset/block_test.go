package dataset

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

func TestMatchesOnlyTheRightBytes(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		key := Key(rapid.Int64Range(0, 1<<60).Draw(t, "key"))
		block := key.Append(nil, rapid.IntRange(keySize, 3*period).Draw(t, "size"))
		from := rapid.IntRange(0, len(block)-1).Draw(t, "from")
		if !key.Matches(0, block[:from]) || !key.Matches(from, block[from:]) {
			t.Fatal("the block does not match itself")
		}
		if (key+1).Matches(0, block) || (key+period).Matches(0, block) {
			t.Fatal("another block matches")
		}
		if rest := block[from:]; len(rest) > 16 && key.Matches(from+1, rest) {
			t.Fatal("shifted bytes match")
		}
		block[rapid.IntRange(from, len(block)-1).Draw(t, "wrong")] ^= 1
		if key.Matches(from, block[from:]) {
			t.Fatal("a wrong bit matches")
		}
	})
}
