package spark

import (
	"fmt"

	"github.com/blockd/blockd/internal/testkit/certs"
	"github.com/blockd/blockd/network/auth"
)

// SecretSettings turn authentication on.
func SecretSettings(secret string) []string {
	return []string{"spark.authenticate=true", "spark.authenticate.secret=" + secret}
}

// AESSettings spell e out, since Spark's default for the fallback is not ours.
func AESSettings(e auth.Encryption) []string {
	return []string{
		fmt.Sprint("spark.network.crypto.enabled=", e.Enabled),
		fmt.Sprint("spark.network.crypto.cipher=", e.Cipher),
		fmt.Sprint("spark.network.crypto.authEngineVersion=", max(e.KeyVersion, 1)),
		fmt.Sprint("spark.network.crypto.saslFallback=", e.SASLFallback),
	}
}

// TLSSettings turn TLS on, which needs Spark 4.
func TLSSettings(files certs.Files) []string {
	return []string{
		"spark.ssl.rpc.enabled=true",
		"spark.ssl.rpc.openSslEnabled=true",
		"spark.ssl.rpc.certChain=" + files.Cert,
		"spark.ssl.rpc.privateKey=" + files.Key,
	}
}
