package main

import (
	"fmt"
	"net"
	"reflect"
	"strconv"

	"github.com/alecthomas/kong"
	"github.com/docker/go-units"

	"github.com/blockd/blockd/shuffle"
)

// verbatim keeps the bytes of an argument that is not UTF-8, such as a file's name.
// The parser's own mapper would replace them.
func verbatim(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	target.SetString(token.String())
	return err
}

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

// sizeOrNone reads 0 as negative, since to a config zero means the default.
type sizeOrNone byteSize

func (s *sizeOrNone) UnmarshalText(text []byte) error {
	if size, err := units.RAMInBytes(string(text)); err == nil && size == 0 {
		*s = -1
		return nil
	}
	return (*byteSize)(s).UnmarshalText(text)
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

func texts(addrs []address) (texts []string) {
	for _, addr := range addrs {
		texts = append(texts, string(addr))
	}
	return texts
}

type blockID shuffle.BlockID

func (b *blockID) UnmarshalText(text []byte) error {
	id, err := shuffle.ParseBlockID(string(text))
	*b = blockID(id)
	return err
}
