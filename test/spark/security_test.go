//go:build spark

package spark_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/internal/testkit/certs"
	"github.com/blockd/blockd/internal/testkit/daemon/child"
	"github.com/blockd/blockd/internal/testkit/spark"
	"github.com/blockd/blockd/internal/testkit/sparkfiles"
	"github.com/blockd/blockd/network/auth"
	"github.com/blockd/blockd/shuffle"
)

var (
	// As long as Spark's own, which SASL's base64 breaks into two lines.
	secret    = strings.Repeat("0123456789abcdef", 4)
	authority = certs.New()

	ctr         = auth.Encryption{Enabled: true}
	gcm         = auth.Encryption{Enabled: true, Cipher: auth.GCM}
	optionalCTR = auth.Encryption{Enabled: true, SASLFallback: true}
)

func version2(e auth.Encryption) auth.Encryption {
	e.KeyVersion = 2
	return e
}

// end is the settings of a client or a server.
type end struct {
	secret string
	aes    auth.Encryption
	tls    bool
}

type mode struct {
	name           string
	client, server end
}

func atBothEnds(name string, e end) mode { return mode{name, e, e} }

// modes returns all that work in a version of Spark. GCM does for one exchange.
func modes(d spark.Distribution) []mode {
	return slices.DeleteFunc([]mode{
		atBothEnds("SASL", end{secret: secret}),
		atBothEnds("CTR", end{secret: secret, aes: ctr}),
		atBothEnds("CTR v2", end{secret: secret, aes: version2(ctr)}),
		atBothEnds("GCM", end{secret: secret, aes: gcm}),
		atBothEnds("GCM v2", end{secret: secret, aes: version2(gcm)}),
		{"server declines AES", end{secret: secret, aes: optionalCTR}, end{secret: secret}},
		{"client lacks AES", end{secret: secret}, end{secret: secret, aes: optionalCTR}},
		atBothEnds("TLS", end{tls: true}),
		atBothEnds("TLS and SASL", end{secret: secret, tls: true}),
		atBothEnds("TLS and CTR", end{secret: secret, aes: ctr, tls: true}),
	}, func(m mode) bool { return m.server.tls && d.Major() == "3" })
}

func (e end) settings(t *testing.T) []string {
	t.Helper()
	settings := spark.AESSettings(e.aes)
	if e.secret != "" {
		settings = append(settings, spark.SecretSettings(e.secret)...)
	}
	if e.tls {
		files, err := authority.Issue("node").Write(t.TempDir())
		check(t, err)
		settings = append(settings, spark.TLSSettings(files)...)
	}
	return settings
}

// flags give blockd the very settings that Spark gets.
func (e end) flags(t *testing.T) []string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "spark-defaults.conf")
	check(t, os.WriteFile(file, []byte(strings.Join(e.settings(t), "\n")), 0o600))
	return []string{"--spark-conf", file}
}

func (e end) goClient(t *testing.T) *shuffle.Client {
	proof := auth.Client{Encryption: e.aes}
	if e.secret != "" {
		proof.Secret = func() ([]byte, error) { return []byte(e.secret), nil }
	}
	if e.tls {
		proof.TLS = &tls.Config{RootCAs: authority.Pool()}
	}
	c := shuffle.NewClient(shuffle.Config{App: appID, RetryFor: -1, Transport: client.Config{Auth: proof}})
	t.Cleanup(c.Close)
	return c
}

func TestSecuredClientAgainstSparksService(t *testing.T) {
	eachSpark(t, func(t *testing.T, d spark.Distribution) {
		options := spark.ServiceOptions{Dir: t.TempDir(), Env: []string{quickJVM}}
		for _, m := range modes(d) {
			options.Variants = append(options.Variants, m.server.settings(t))
		}
		process, err := d.StartService(stepContext(t), options)
		check(t, err)
		t.Cleanup(process.Kill)

		for i, m := range modes(d) {
			t.Run(m.name, func(t *testing.T) {
				s := service{addr: process.Addrs[i], root: t.TempDir(), client: m.client.goClient(t)}
				e := s.register(t)
				if m.client.aes.Cipher != auth.GCM {
					small, large := sparkfiles.Content(1, 100), sparkfiles.Content(2, 3<<20)
					check(t, e.files.WriteMap(1, 0, small, large))
					for _, streams := range []bool{false, true} {
						s.wantFetch(t, e, streams, blocks{shuffle.ShuffleBlock(1, 0, 0): small, shuffle.ShuffleBlock(1, 0, 1): large})
					}
				}
				if m.client.secret != "" {
					m.client.secret = "wrong"
					err := m.client.goClient(t).Register(stepContext(t), e.Executor, e.files.Dirs, e.files.SubDirs)
					if !errors.Is(err, auth.ErrRefused) {
						t.Errorf("a wrong secret gives %v", err)
					}
				}
			})
		}
	})
}

func TestSparksClientAgainstSecuredBlockd(t *testing.T) {
	blockd := buildBlockd(t)
	eachSpark(t, func(t *testing.T, d spark.Distribution) {
		f := startFetcher(t, d)
		// try returns what Spark's client reports, and what it should if it is let in.
		try := func(t *testing.T, m mode, more ...string) (n *node, got, want string) {
			root, id := t.TempDir(), rand.Text()
			n = startNode(t, blockd, root, m.server.flags(t)...)
			files, err := sparkfiles.New(root, id, 2)
			check(t, err)
			o := order{
				Port: netip.MustParseAddrPort(n.Addr).Port(), Settings: append(m.client.settings(t), more...),
				App: appID, Executor: id, Dirs: files.Dirs, Blocks: []string{},
			}
			if m.client.aes.Cipher == auth.GCM {
				return n, f.run(t, o), "[]"
			}
			small, large := sparkfiles.Content(1, 100), sparkfiles.Content(2, 3<<20)
			check(t, files.WriteMap(1, 0, small, large))
			o.Blocks = []string{"shuffle_1_0_0", "shuffle_1_0_1"}
			return n, f.run(t, o), fmt.Sprintf("[%d, %d]", crc32.ChecksumIEEE(small), crc32.ChecksumIEEE(large))
		}

		for _, m := range modes(d) {
			t.Run(m.name, func(t *testing.T) {
				if _, got, want := try(t, m); got != want {
					t.Errorf("Spark's client reports %s; want %s", got, want)
				}
			})
		}
		sasl, aes := end{secret: secret}, end{secret: secret, aes: ctr}
		for _, c := range []struct {
			mode
			logged string
			more   []string
		}{
			{mode{"no secret", end{}, sasl}, "authentication is required", nil},
			{mode{"wrong SASL secret", end{secret: "wrong"}, sasl}, "wrong secret", nil},
			{mode{"wrong AES secret", end{secret: "wrong", aes: ctr}, aes}, "wrong secret", nil},
			{mode{"downgrade", sasl, aes}, "AES encryption is required", nil},
			{mode{"other key version", end{secret: secret, aes: version2(ctr)}, aes}, "authEngineVersion", nil},
			{mode{"other cipher", end{secret: secret, aes: gcm}, aes}, "spark.network.crypto.cipher", nil},
			{mode{"SASL encryption", sasl, sasl}, "3DES, RC4", []string{"spark.authenticate.enableSaslEncryption=true"}},
		} {
			t.Run(c.name, func(t *testing.T) {
				n, got, _ := try(t, c.mode, c.more...)
				if !strings.HasPrefix(got, "failed") {
					t.Errorf("Spark's client reports %s", got)
				}
				_, err := n.Await(stepContext(t), regexp.MustCompile("WARN.*("+c.logged+")"))
				check(t, err)
			})
		}
	})
}

// fetcher is fetcher/Fetcher.java.
type fetcher struct {
	process *child.Process
	orders  io.Writer
	sent    int
}

type order struct {
	Port     uint16   `json:"port"`
	Settings []string `json:"settings"`
	App      string   `json:"app"`
	Executor string   `json:"executor"`
	Dirs     []string `json:"dirs"`
	Blocks   []string `json:"blocks"`
}

func startFetcher(t *testing.T, d spark.Distribution) *fetcher {
	t.Helper()
	jar, err := d.Compile(stepContext(t), t.TempDir(), os.DirFS("fetcher"))
	check(t, err)
	cmd, err := d.Command(context.WithoutCancel(t.Context()), t.TempDir(), "spark-class", "Fetcher")
	check(t, err)
	cmd.Env = append(cmd.Env, "SPARK_DIST_CLASSPATH="+jar, quickJVM)
	f := &fetcher{}
	f.orders, err = cmd.StdinPipe()
	check(t, err)
	f.process, err = child.Start(cmd)
	check(t, err)
	t.Cleanup(f.process.Kill)
	return f
}

func (f *fetcher) run(t *testing.T, o order) string {
	t.Helper()
	f.sent++
	check(t, json.NewEncoder(f.orders).Encode(o))
	report, err := f.process.Await(stepContext(t), regexp.MustCompile(fmt.Sprintf(`report %d (.*)\n`, f.sent)))
	check(t, err)
	return report
}

// TestSecuredJobs gives each scheme one real job. A cluster starts slowly, so the versions divide them.
func TestSecuredJobs(t *testing.T) {
	blockd := buildBlockd(t)
	eachSpark(t, func(t *testing.T, d spark.Distribution) {
		jobs, err := d.Compile(stepContext(t), t.TempDir(), os.DirFS("jobs"))
		check(t, err)
		names := []string{"CTR v2", "TLS and SASL"}
		if d.Major() == "3" {
			names = []string{"SASL", "CTR"}
		}
		for _, m := range slices.DeleteFunc(modes(d), func(m mode) bool { return !slices.Contains(names, m.name) }) {
			t.Run(m.name, func(t *testing.T) {
				p := programs{blockd: blockd, spark: d, jobs: jobs, security: m.server.flags(t)}
				a := p.startApp(t, append(m.client.settings(t), streamsAbove1MiB)...)
				for _, records := range []int64{fewRecords, manyRecords} { // as chunks, and as streams
					before := a.counter.Delivered()
					r := a.shuffleRecords(t, records)
					sent := a.counter.Delivered() - before
					t.Logf("Spark fetched %d bytes, %d of them to disk; blockd sent %d", r.RemoteBytes, r.RemoteBytesToDisk, sent)
					if r.RemoteBytes == 0 || sent < r.RemoteBytes || sent > r.RemoteBytes*11/10 {
						t.Error("want blockd to have sent what Spark fetched, with little overhead")
					}
				}
			})
		}
	})
}
