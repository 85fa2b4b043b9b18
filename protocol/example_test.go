package protocol_test

import (
	"fmt"
	"log"

	"github.com/blockd/blockd/protocol"
)

func Example() {
	// A sender writes the head, then the body.
	body := "hello"
	sent := protocol.ChunkFetchSuccess{Chunk: protocol.ChunkID{Stream: 7, Index: 3}, BodySize: int64(len(body))}
	frame := append(sent.Append(nil), body...)

	// A receiver learns from the prefix what to parse, and how much to wait for.
	prefix, err := protocol.ParsePrefix(frame[:protocol.PrefixSize])
	if err != nil {
		log.Fatal(err)
	}
	var received protocol.ChunkFetchSuccess
	if err := received.Parse(frame[:prefix.HeadLength]); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s %s: %s\n", prefix.Type, received.Chunk.StreamName(), frame[prefix.HeadLength:][:received.BodySize])
	// Output: ChunkFetchSuccess 7_3: hello
}

func ExampleFrameLength() {
	_, err := protocol.FrameLength([]byte("GET /metrics HTTP/1.1\r\n"))
	fmt.Println(err)
	// Output: malformed frame: frameLength: "GET /met" looks like HTTP, not Spark's protocol; is this the right port?
}
