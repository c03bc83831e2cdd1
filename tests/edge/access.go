// The part of Access that cloudflared sees: signed tokens, and the keys to check them. There is no login.

package main

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"net"
	"net/http"
	"sync"
)

const keyID = "mock-edge"

// Made on first use, since that takes longer than the rest of start-up.
var signingKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })

var base64URL = base64.RawURLEncoding.EncodeToString

func signToken(claims []byte) string {
	header := must(json.Marshal(map[string]string{"alg": "RS256", "kid": keyID, "typ": "JWT"}))
	signed := base64URL(header) + "." + base64URL(claims)
	digest := sha256.Sum256([]byte(signed))
	return signed + "." + base64URL(must(rsa.SignPKCS1v15(nil, signingKey(), crypto.SHA256, digest[:])))
}

// serveKeys answers for https://TEAM.cloudflareaccess.com.
func (e *edge) serveKeys(listener net.Listener) error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /cdn-cgi/access/certs", func(w http.ResponseWriter, _ *http.Request) {
		key := signingKey()
		writeJSON(w, map[string]any{"keys": []map[string]string{{
			"kid": keyID, "kty": "RSA", "alg": "RS256", "use": "sig",
			"n": base64URL(key.N.Bytes()), "e": base64URL(big.NewInt(int64(key.E)).Bytes()),
		}}})
	})
	return http.Serve(tls.NewListener(listener, e.tlsConfig()), routes)
}
