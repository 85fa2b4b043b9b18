package blockmsg_test

import (
	"fmt"
	"log"

	"github.com/blockd/blockd/protocol/blockmsg"
)

func Example() {
	request := &blockmsg.FetchShuffleBlocks{AppID: "app", ExecID: "1", ShuffleID: 3, MapIDs: []int64{10, 11}}
	request.ReduceIDs.Add(0, 1, 2)
	request.ReduceIDs.Add(7)
	body := request.Append(nil) // the body of an RPC

	m, err := blockmsg.Parse(body)
	if err != nil {
		log.Fatal(err)
	}
	if fetch, ok := m.(*blockmsg.FetchShuffleBlocks); ok {
		for i, mapID := range fetch.MapIDs {
			fmt.Println("map", mapID, "partitions", fetch.ReduceIDs.At(i))
		}
	}

	_, err = blockmsg.Parse(body[:len(body)-1])
	fmt.Println(err)
	// Output:
	// map 10 partitions [0 1 2]
	// map 11 partitions [7]
	// malformed FetchShuffleBlocks: batchFetchEnabled: is cut short, to 0 of 1 bytes
}
