package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
)

// Handler is the peer: it copies a PUT to a file, syncs that and its directory, and
// answers a GET with http.ServeFile. It hashes nothing, and shows half-written files.
func Handler(dir string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /", func(w http.ResponseWriter, r *http.Request) {
		if err := writeDurably(filepath.Join(dir, filepath.Base(r.URL.Path)), r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, filepath.Join(dir, filepath.Base(r.URL.Path)))
	})
	return mux
}

func writeDurably(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

type httpStore struct {
	client *http.Client
	addr   string
}

func (s httpStore) put(ctx context.Context, name string, content io.Reader, size int64) error {
	reply, err := s.do(ctx, http.MethodPut, name, content, size)
	if err != nil {
		return err
	}
	return reply.Close()
}

func (s httpStore) get(ctx context.Context, name string) (io.ReadCloser, error) {
	return s.do(ctx, http.MethodGet, name, nil, 0)
}

func (s httpStore) close() { s.client.CloseIdleConnections() }

func (s httpStore) do(ctx context.Context, method, name string, body io.Reader, size int64) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.addr+"/"+name, body)
	if err != nil {
		return nil, err
	}
	request.ContentLength = size // with it, a file goes by sendfile
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		reason, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s %s: %s: %s", method, name, response.Status, reason)
	}
	return response.Body, nil
}
