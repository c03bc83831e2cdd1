package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"time"
)

const certificateFile, keyFile = "edge.crt", "edge.key"

// writeCertificate makes a throwaway certificate that is its own root.
func writeCertificate(folder string) error {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "flaregate mock edge"},
		DNSNames:  []string{"h2.cftunnel.com", "quic.cftunnel.com", "probe.cftunnel.com", "*.cloudflareaccess.com"},
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().AddDate(1, 0, 0),
	}
	write := func(name, kind string, der []byte) error {
		return os.WriteFile(filepath.Join(folder, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o644)
	}
	return errors.Join(
		write(certificateFile, "CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))),
		write(keyFile, "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
	)
}

func readCertificate(folder string) (tls.Certificate, error) {
	return tls.LoadX509KeyPair(filepath.Join(folder, certificateFile), filepath.Join(folder, keyFile))
}

func (e *edge) tlsConfig(protocols ...string) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{e.certificate}, NextProtos: protocols}
}
