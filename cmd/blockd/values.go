package main

import (
	"fmt"
	"net"
	"strconv"

	"github.com/docker/go-units"

	"github.com/blockd/blockd/shuffle"
)

// byteSize reads sizes as Spark does: 48m is 48 MiB.
type byteSize int64

func (s *byteSize) UnmarshalText(text []byte) error {
	size, err := units.RAMInBytes(string(text))
	if err != nil || size <= 0 {
		return fmt.Errorf("%q is not a size such as 512m or 2g", text)
	}
	*s = byteSize(size)
	return nil
}

type address string

func (a *address) UnmarshalText(text []byte) error {
	_, port, err := net.SplitHostPort(string(text))
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%q is not an address such as 127.0.0.1:7337 or [::1]:7337", text)
	}
	*a = address(text)
	return nil
}

type blockID shuffle.BlockID

func (b *blockID) UnmarshalText(text []byte) error {
	id, err := shuffle.ParseBlockID(string(text))
	*b = blockID(id)
	return err
}
