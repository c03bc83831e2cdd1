// Visitors, in HTTP/1.1 or cleartext HTTP/2. Their Host and target reach cloudflared byte for byte.

package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cloudflare/cloudflared/connection"
)

// Cloudflare's status for a hostname that leads to no running connector.
const statusUnreachable = 530

// visit is a request on its way to cloudflared.
type visit struct {
	method, scheme, host, target string
	header                       http.Header
	body                         io.ReadCloser
	// -1 if it is not known.
	length      int64
	isWebSocket bool
	// A device's TCP flow to the address in host.
	isFlow bool
}

// serveVisitors stands for port 443, behind TLS.
func (e *edge) serveVisitors(listener net.Listener) error {
	return visitorServer(func(w http.ResponseWriter, r *http.Request) {
		hostname := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
		if tunnel, err := e.registry.tunnelOf(r.Context(), hostname); err != nil {
			http.Error(w, err.Error(), statusUnreachable)
		} else {
			e.forward(w, r, tunnel, "https")
		}
	}).Serve(listener)
}

// serveEntrance stands for port 80, for hostnames that have no record. A connection starts with a line that holds a
// tunnel's id.
func (e *edge) serveEntrance(listener net.Listener) error {
	type tunnelKey struct{}
	server := visitorServer(func(w http.ResponseWriter, r *http.Request) {
		e.forward(w, r, r.Context().Value(tunnelKey{}).(string), "http")
	})
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		_ = conn.SetReadDeadline(time.Now().Add(5 * time.Second))
		defer conn.SetReadDeadline(time.Time{})
		return context.WithValue(ctx, tunnelKey{}, readLine(conn))
	}
	return server.Serve(listener)
}

func visitorServer(handler http.HandlerFunc) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{Handler: handler, Protocols: &protocols}
}

func (e *edge) forward(w http.ResponseWriter, r *http.Request, tunnel, scheme string) {
	c := e.pick(func(c *connector) bool { return c.key.Tunnel == tunnel })
	if c == nil {
		http.Error(w, "the tunnel has no connector", statusUnreachable)
		return
	}
	defer c.inFlight.Done()

	v := newVisit(r, scheme)
	var upload *io.PipeWriter
	if v.isWebSocket {
		v.body, upload = io.Pipe()
		v.length = -1
		defer upload.Close()
	}
	_ = http.NewResponseController(w).EnableFullDuplex()
	response, err := c.send(r.Context(), v)
	if err != nil {
		log.Printf("%s%s: %v", v.host, v.target, err)
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer response.Body.Close()
	if v.isWebSocket && response.StatusCode == http.StatusSwitchingProtocols {
		err = relayWebSocket(w, response, upload)
	} else {
		err = relayResponse(w, response)
	}
	if err != nil {
		// An answer that was cut short must not pass for a whole one.
		panic(http.ErrAbortHandler)
	}
}

func newVisit(r *http.Request, scheme string) *visit {
	v := &visit{
		method: r.Method, scheme: scheme, host: r.Host, target: r.RequestURI,
		header: r.Header.Clone(), body: r.Body, length: r.ContentLength,
		isWebSocket: strings.EqualFold(r.Header.Get("Upgrade"), "websocket"),
	}
	if r.URL.IsAbs() {
		v.target = r.URL.RequestURI()
	}
	removeHopHeaders(v.header)
	v.header.Del(connection.InternalUpgradeHeader)
	v.header.Del(connection.InternalTCPProxySrcHeader)
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	v.header.Set("Cf-Connecting-Ip", address)
	v.header.Set("X-Forwarded-For", strings.Join(append(v.header.Values("X-Forwarded-For"), address), ","))
	v.header.Set("X-Forwarded-Proto", scheme)
	return v
}

func removeHopHeaders(header http.Header) {
	for _, name := range []string{"Connection", "Keep-Alive", "Proxy-Connection", "Transfer-Encoding", "Upgrade"} {
		header.Del(name)
	}
}

func relayResponse(w http.ResponseWriter, response *http.Response) error {
	removeHopHeaders(response.Header)
	// Keeps the server from guessing one.
	w.Header()["Content-Type"] = nil
	for name, values := range response.Header {
		w.Header()[name] = values
	}
	w.WriteHeader(response.StatusCode)
	var out io.Writer = w
	// A gRPC error has its status in the head, and must end the stream with it.
	if response.Header.Get("Content-Length") == "" && response.Header.Get("Grpc-Status") == "" {
		flusher := flushing{w}
		flusher.Write(nil)
		out = flusher
	}
	if _, err := io.Copy(out, response.Body); err != nil {
		return err
	}
	for name, values := range response.Trailer {
		w.Header()[http.TrailerPrefix+name] = values
	}
	return nil
}

type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(data []byte) (int, error) {
	defer f.w.(http.Flusher).Flush()
	return f.w.Write(data)
}

func relayWebSocket(w http.ResponseWriter, response *http.Response, upload io.WriteCloser) error {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer conn.Close()
	var head strings.Builder
	_ = response.Header.Write(&head)
	if _, err := fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\n%s\r\n", &head); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(upload, buffered.Reader)
		upload.Close()
	}()
	_, err = io.Copy(conn, response.Body)
	return err
}
