package storage

import (
	"context"
	"io"

	"github.com/blockd/blockd/shuffle"
)

type blockdStore struct {
	client *shuffle.Client
	addr   string
}

func (s blockdStore) put(ctx context.Context, name string, content io.Reader, size int64) error {
	_, err := s.client.Put(ctx, s.addr, name, content, shuffle.PutOptions{Size: size})
	return err
}

func (s blockdStore) get(ctx context.Context, name string) (io.ReadCloser, error) {
	return s.client.Get(ctx, s.addr, name, shuffle.GetOptions{})
}

func (s blockdStore) close() { s.client.Close() }
