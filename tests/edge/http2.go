// The http2 protocol. cloudflared dials, and then is the HTTP/2 server: the edge opens every stream.

package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"

	"github.com/cloudflare/cloudflared/connection"
	"github.com/cloudflare/cloudflared/tunnelrpc/pogs"
	"golang.org/x/net/http2"
)

type http2Transport struct {
	socket net.Conn
	client *http2.ClientConn
}

func (e *edge) serveHTTP2(listener net.Listener, pod string) error {
	return acceptEach(listener, func(socket net.Conn) {
		if err := e.attendHTTP2(tls.Server(socket, e.tlsConfig()), pod); err != nil {
			log.Printf("no control stream over http2: %v", err)
		}
	})
}

func (e *edge) attendHTTP2(socket *tls.Conn, pod string) error {
	if err := socket.Handshake(); err != nil || socket.ConnectionState().ServerName != "h2.cftunnel.com" {
		// cloudflared's checks at start-up connect under another name, and leave.
		return err
	}
	// Hides the TLS state, in which the client would look for a negotiated protocol.
	client, err := (&http2.Transport{DisableCompression: true}).NewClientConn(struct{ net.Conn }{socket})
	if err != nil {
		return err
	}
	t := http2Transport{socket, client}
	requests, writer := io.Pipe()
	response, err := t.open(context.Background(), connection.ControlStreamUpgrade, requests)
	if err != nil {
		return err
	}
	e.attend(t, duplex{response.Body, writer}, pod)
	return nil
}

type duplex struct {
	io.ReadCloser
	writer io.WriteCloser
}

func (d duplex) Write(data []byte) (int, error) { return d.writer.Write(data) }
func (d duplex) Close() error                   { return errors.Join(d.writer.Close(), d.ReadCloser.Close()) }

func (t http2Transport) protocol() string { return "http2" }
func (t http2Transport) close()           { t.socket.Close() }

func (t http2Transport) open(ctx context.Context, kind string, body io.Reader) (*http.Response, error) {
	request := must(http.NewRequestWithContext(ctx, "PUT", "https://edge/", body))
	request.Header.Set(connection.InternalUpgradeHeader, kind)
	return t.client.RoundTrip(request)
}

func (t http2Transport) configure(ctx context.Context, next document) (*pogs.UpdateConfigurationResponse, error) {
	body, err := json.Marshal(next)
	if err != nil {
		return nil, err
	}
	response, err := t.open(ctx, connection.ConfigurationUpdate, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		LastAppliedVersion int32
		Err                any
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return nil, err
	}
	result := &pogs.UpdateConfigurationResponse{LastAppliedVersion: answer.LastAppliedVersion}
	if answer.Err != nil {
		result.Err = errors.New("over http2, the reason is only in cloudflared's log")
	}
	return result, nil
}

func (t http2Transport) send(ctx context.Context, v *visit) (*http.Response, error) {
	request := &http.Request{
		Method: v.method,
		// Only an opaque URL is sent as it is. With the host in it, that holds for a target that starts with "//" too.
		URL:           &url.URL{Scheme: v.scheme, Host: v.host, Opaque: "//" + v.host + v.target},
		Host:          v.host,
		Header:        v.header,
		ContentLength: v.length,
	}
	if v.length != 0 {
		request.Body = v.body
	}
	if v.isWebSocket {
		request.Header.Set(connection.InternalUpgradeHeader, connection.WebsocketUpgrade)
	}
	if v.isFlow {
		request.Header.Set(connection.InternalTCPProxySrcHeader, "device")
	}
	if _, given := request.Header["User-Agent"]; !given {
		request.Header["User-Agent"] = nil
	}
	response, err := t.client.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	fields, err := connection.DeserializeHeaders(response.Header.Get(connection.ResponseUserHeaders))
	if err != nil {
		response.Body.Close()
		return nil, err
	}
	response.Header = http.Header{}
	for _, field := range fields {
		response.Header.Add(field.Name, field.Value)
	}
	// HTTP/2 has no 101.
	if v.isWebSocket && response.StatusCode == http.StatusOK && response.Header.Get("Upgrade") != "" {
		response.StatusCode = http.StatusSwitchingProtocols
	}
	return response, nil
}
