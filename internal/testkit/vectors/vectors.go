// Package vectors gives tests the golden values that Apache Spark's own code
// produced: encoded messages and bitmaps, file paths and checksums.
// They come from Spark 4.1.2, and from 3.5.5 for the messages that only it has.
package vectors

import (
	_ "embed"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
)

//go:embed testdata/vectors.json
var source []byte

type file struct {
	Vectors   []Message
	Bitmaps   []Bitmap
	Paths     []Path
	Checksums []Checksum
}

var load = sync.OnceValue(func() (f file) {
	mustUnmarshal("vectors.json", source, &f)
	return f
})

// mustUnmarshal panics because its input is compiled in: a failure is a bug in a test.
func mustUnmarshal[T any](what string, text []byte, into *T) {
	if err := json.Unmarshal(text, into); err != nil {
		panic(fmt.Sprintf("vectors: %s: %v", what, err))
	}
}

// Transport returns the transport messages. Callers share the bytes of these and all other entries.
func Transport() []Message { return layer("transport") }

// Block returns the block-transfer messages.
func Block() []Message { return layer("block") }

func layer(name string) []Message {
	return slices.DeleteFunc(slices.Clone(load().Vectors), func(m Message) bool { return m.Layer != name })
}

// Bitmaps returns the Roaring bitmaps.
func Bitmaps() []Bitmap { return load().Bitmaps }

// Paths returns the places of files in executors' directories.
func Paths() []Path { return load().Paths }

// Checksums returns the checksums of partitions.
func Checksums() []Checksum { return load().Checksums }

// Hex is bytes that the file spells in hexadecimal.
type Hex []byte

// UnmarshalText implements [encoding.TextUnmarshaler].
func (h *Hex) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

// A Message is one encoded message.
type Message struct {
	Name   string
	Layer  string
	Type   string // Spark's name for it
	TypeID uint8
	Fields map[string]json.RawMessage // by Spark's names; see [Field]
	// Bytes is a transport frame and any body after it, or a block message from its type byte on.
	// A body of gigabytes is left out.
	Bytes Hex `json:"hex"`
}

// Field returns a field of m, and panics if there is none of that name and type.
// Ask for an i64 as [Int64], for raw bytes as [Hex], and for a bitmap as []uint32.
func Field[T any](m Message, name string) (value T) {
	mustUnmarshal(m.Name+": "+name, m.Fields[name], &value)
	return value
}

// Int64 is a number that the file spells as a string, since JSON readers may round large numbers.
type Int64 int64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (n *Int64) UnmarshalText(text []byte) error { return json.Unmarshal(text, (*int64)(n)) }

// A Bitmap is one encoded Roaring bitmap. A long one has Prefix and SHA256 in place of Bytes.
type Bitmap struct {
	Name   string
	Ranges [][3]uint32 // its members: start, end (excluded), step
	Length int
	Bytes  Hex `json:"hex"`
	Prefix Hex `json:"hexPrefix"`
	SHA256 Hex
}

// A Path is where an executor keeps a file.
type Path struct {
	Name               string
	LocalDirs          []string
	SubDirsPerLocalDir int
	FileName           string
	HashCode           int32
	NonNegativeHash    int32
	Path               string
}

// A Checksum is the sum of one partition.
type Checksum struct {
	Name      string
	Algorithm string
	Input     Hex
	Value     uint32 `json:",string"`
	Bytes     Hex    `json:"hex"` // as a checksum file stores it
}
