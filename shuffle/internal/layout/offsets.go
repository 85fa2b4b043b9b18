package layout

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"
)

// markEvery bounds the work of one look-up.
const markEvery = 16

// Offsets is an index in about a third of its size. It keeps each
// partition's size as a varint, and now and then a full offset to start from.
// The zero value is empty.
type Offsets struct {
	marks []mark
	sizes []byte
	count int64
	last  int64
}

type mark struct {
	offset int64
	at     int // where the sizes after it begin
}

// OffsetsFootprint is the most that the offsets of a sound index can take.
func OffsetsFootprint(indexSize, dataSize int64) int64 {
	count := indexSize/EntrySize + 1
	return sizesBound(count, dataSize) + (count/markEvery+1)*int64(unsafe.Sizeof(mark{}))
}

// sizesBound holds because equal sizes take the most bytes, but for rounding.
func sizesBound(count, dataSize int64) int64 {
	return count * int64(bits.Len64(uint64(dataSize/count))/7+2)
}

// NewOffsets has room for a sound index, and for no more.
func NewOffsets(indexSize, dataSize int64) *Offsets {
	count := indexSize/EntrySize + 1
	return &Offsets{marks: make([]mark, 0, count/markEvery+1), sizes: make([]byte, 0, sizesBound(count, dataSize))}
}

// add takes offsets in order.
func (o *Offsets) add(offset int64) {
	if o.count > 0 {
		o.sizes = binary.AppendUvarint(o.sizes, uint64(offset-o.last))
	}
	if o.count%markEvery == 0 {
		o.marks = append(o.marks, mark{offset, len(o.sizes)})
	}
	o.count, o.last = o.count+1, offset
}

// Trim gives up the room that was not needed, and returns the memory that is kept.
func (o *Offsets) Trim() int64 {
	o.sizes = slices.Clone(o.sizes)
	return int64(cap(o.sizes) + cap(o.marks)*int(unsafe.Sizeof(mark{})))
}

// Between returns the offsets at two positions, the second no less than the first.
func (o *Offsets) Between(start, end int64) (from, to int64) {
	from, rest := o.seek(start)
	if end-start > 1 {
		to, _ = o.seek(end)
		return from, to
	}
	to, _ = advance(from, rest, end-start)
	return from, to
}

func (o *Offsets) seek(position int64) (int64, []byte) {
	m := o.marks[position/markEvery]
	return advance(m.offset, o.sizes[m.at:], position%markEvery)
}

func advance(offset int64, sizes []byte, partitions int64) (int64, []byte) {
	at, shift := 0, int64(0)
	for ; partitions > 0; at++ {
		// Without branches, which sizes of mixed lengths would mispredict.
		b := int64(sizes[at])
		offset += b & 0x7f << (shift & 63)
		more := b >> 7
		shift = (shift + 7) & -more
		partitions += more - 1
	}
	return offset, sizes[at:]
}
