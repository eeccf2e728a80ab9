package memorystore_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	memorystore "github.com/memorystore/memorystore/clients/go"
	pb "github.com/memorystore/memorystore/clients/go/gen/memorystore/v1"
)

func selfSigned(t *testing.T, name string) (certFile, keyFile string) {
	dir := t.TempDir()
	run(t, dir, nil, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
		"-subj", "/CN="+name, "-addext", "subjectAltName=IP:127.0.0.1", "-out", "cert.pem", "-keyout", "key.pem")
	return filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
}

func write(t *testing.T, client *memorystore.Client) error {
	return errorOf(client.AppendMessages(t.Context(), say("c", "a")))
}

func TestToken(t *testing.T) {
	keys := filepath.Join(t.TempDir(), "keys")
	key := run(t, "", nil, "memorystore", "keys", "add", "--keys-file", keys, "--tenant", "acme")
	address := startServer(t, "--keys-file", keys).address
	t.Setenv("MEMORYSTORE_ADDRESS", address)
	t.Setenv("MEMORYSTORE_TOKEN", key)

	client := must(memorystore.NewClient())
	defer client.Close()
	equal(t, write(t, client), nil)
	raw := must(client.Stub().ListMessages(t.Context(), &pb.ListMessagesRequest{ConversationId: "c"}))
	equal(t, texts(raw.Messages), "a")

	eachKindOfCall(t, t.Context(), connect(t, address, memorystore.WithToken("s3cret")), func(err error) {
		fails(t, err, codes.Unauthenticated, address)
		equal(t, errors.Is(err, memorystore.ErrInvalidCredential), true)
		equal(t, strings.Contains(err.Error(), "s3cret"), false)
	})
}

func TestTLS(t *testing.T) {
	cert, key := selfSigned(t, "server")
	address := startServer(t, "--tls-cert", cert, "--tls-key", key).address

	equal(t, write(t, connect(t, address, memorystore.WithCAFile(cert))), nil)
	t.Setenv("MEMORYSTORE_TLS", "1")
	fails(t, write(t, connect(t, address, briefly)), codes.Unavailable, address, "certificate")
	t.Setenv("MEMORYSTORE_CA_FILE", cert)
	equal(t, write(t, connect(t, address)), nil)
	fails(t, write(t, connect(t, address, briefly, memorystore.WithTLS(false))), codes.Unavailable, address)
}

func TestMutualTLS(t *testing.T) {
	cert, key := selfSigned(t, "server")
	clientCert, clientKey := selfSigned(t, "client")
	address := startServer(t, "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", clientCert).address
	t.Setenv("MEMORYSTORE_CA_FILE", cert)

	equal(t, write(t, connect(t, address, memorystore.WithClientCertFiles(clientCert, clientKey))), nil)
	fails(t, write(t, connect(t, address, briefly)), codes.Unavailable, address)
	t.Setenv("MEMORYSTORE_CLIENT_CERT_FILE", clientCert)
	t.Setenv("MEMORYSTORE_CLIENT_KEY_FILE", clientKey)
	equal(t, write(t, connect(t, address)), nil)
}

func TestBadOptions(t *testing.T) {
	refused := func(want string, options ...memorystore.Option) {
		t.Helper()
		_, err := memorystore.NewClient(options...)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
	refused("address", memorystore.WithAddress(""))
	refused("timeout", memorystore.WithTimeout(0))
	refused("token", memorystore.WithToken("s3cret\n"))
	refused("missing.pem", memorystore.WithCAFile("missing.pem"))
	refused("no PEM certificate", memorystore.WithCAFile("go.mod"))
	refused("both", memorystore.WithClientCertFiles("cert.pem", ""))
	t.Setenv("MEMORYSTORE_TLS", "ture")
	refused("MEMORYSTORE_TLS")
}
