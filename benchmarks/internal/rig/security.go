package rig

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/blockd/blockd/benchmarks/internal/dataset"
	"github.com/blockd/blockd/benchmarks/internal/load"
	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/certs"
	"github.com/blockd/blockd/internal/testkit/spark"
	"github.com/blockd/blockd/network/auth"
	"github.com/blockd/blockd/shuffle"
)

// Scheme is a way to secure connections. Each one authenticates with a secret.
type Scheme struct {
	Encryption auth.Encryption
	TLS        bool
}

// security is a row's scheme, as each process needs it. The zero value is none.
type security struct {
	client  load.Security
	spark   []string // Spark's settings
	blockd  []string // flags that make blockd read the same ones
	servers map[Kind]*Server
}

// Secure puts the scheme on all servers and raw loads, for the length of the row.
func (r *Rig) Secure(scheme Scheme) error {
	dir, err := os.MkdirTemp(r.scratch, "security-")
	if err != nil {
		return err
	}
	s := security{client: load.Security{Secret: rand.Text(), Encryption: scheme.Encryption}, servers: map[Kind]*Server{}}
	s.spark = append(spark.SecretSettings(s.client.Secret), spark.AESSettings(scheme.Encryption)...)
	if scheme.TLS {
		authority := certs.New()
		files, err := authority.Issue("node").Write(dir)
		if err != nil {
			return err
		}
		s.spark, s.client.Authority = append(s.spark, spark.TLSSettings(files)...), authority.Certificate().Raw
	}
	file := filepath.Join(dir, "spark-defaults.conf")
	s.blockd = []string{"--spark-conf", file}
	r.security = s
	r.stops = append(r.stops, func() { r.security = security{} })
	return os.WriteFile(file, []byte(strings.Join(s.spark, "\n")), 0o600)
}

// serveSecurely is Serve after Secure. The row's variants share a server, as a JVM takes so long to warm.
func (r *Rig) serveSecurely(ctx context.Context, kind Kind, sets []dataset.Set) (server *Server, err error) {
	if server = r.security.servers[kind]; server == nil {
		if server, err = r.Launch(ctx, kind); err != nil {
			return nil, err
		}
		r.security.servers[kind] = server
		r.Progress.Printf("  %s: pid %d, %s", kind, server.Pid, server.Addr)
	}
	for _, set := range sets {
		if err := r.security.register(ctx, server.Addr, set); err != nil {
			return nil, err
		}
	}
	return server, nil
}

func (s security) register(ctx context.Context, addr string, set dataset.Set) error {
	proof, err := s.client.Auth(set.App)
	if err != nil {
		return err
	}
	registrar := shuffle.NewClient(shuffle.Config{Transport: client.Config{Auth: proof}})
	defer registrar.Close()
	for id := range set.Executors {
		files, err := set.Executor(id)
		if err == nil {
			err = registrar.Register(ctx, shuffle.Executor{Addr: addr, ID: strconv.Itoa(id)}, files.Dirs, files.SubDirs)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
