// The quic protocol. cloudflared opens the control stream, and the edge one stream for each request or document.

package main

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cloudflare/cloudflared/connection"
	"github.com/cloudflare/cloudflared/tunnelrpc/pogs"
	rpc "github.com/cloudflare/cloudflared/tunnelrpc/quic"
	"github.com/quic-go/quic-go"
)

// Compiling a large document takes cloudflared a while.
const configurationTimeout = 2 * time.Minute

const headerPrefix = connection.HTTPHeaderKey + ":"

type quicTransport struct{ *quic.Conn }

func (e *edge) serveQUIC(socket net.PacketConn, pod string) error {
	listener, err := quic.Listen(socket, e.tlsConfig("argotunnel"), &quic.Config{EnableDatagrams: true})
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept(context.Background())
		if err != nil {
			return err
		}
		go func() {
			// cloudflared's checks at start-up leave without opening a stream.
			if control, err := conn.AcceptStream(context.Background()); err == nil {
				e.attend(quicTransport{conn}, wholeStream{control}, pod)
			}
		}()
	}
}

// wholeStream closes in both directions, where a QUIC stream closes only for writing.
type wholeStream struct{ *quic.Stream }

func (s wholeStream) Close() error {
	s.CancelRead(0)
	return s.Stream.Close()
}

func (t quicTransport) protocol() string { return "quic" }
func (t quicTransport) close()           { _ = t.CloseWithError(0, "") }

func (t quicTransport) configure(ctx context.Context, next document) (*pogs.UpdateConfigurationResponse, error) {
	stream, err := t.OpenStreamSync(ctx)
	if err != nil {
		return nil, err
	}
	client, err := rpc.NewCloudflaredClient(ctx, wholeStream{stream}, configurationTimeout)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.UpdateConfiguration(ctx, next.Version, next.Config)
}

// send relies on the end of ctx to release the stream.
func (t quicTransport) send(ctx context.Context, v *visit) (*http.Response, error) {
	stream, err := t.OpenStreamSync(ctx)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() {
		stream.CancelRead(0)
		stream.CancelWrite(0)
	})

	kind, destination := pogs.ConnectionTypeHTTP, v.scheme+"://"+v.host+v.target
	switch {
	case v.isFlow:
		kind, destination = pogs.ConnectionTypeTCP, v.host
	case v.isWebSocket:
		kind = pogs.ConnectionTypeWebsocket
	case v.length < 0:
		// cloudflared drops a body that no header announces.
		v.header.Set("Transfer-Encoding", "chunked")
	}
	metadata := []pogs.Metadata{{Key: connection.HTTPMethodKey, Val: v.method}, {Key: connection.HTTPHostKey, Val: v.host}}
	for name, values := range v.header {
		for _, value := range values {
			metadata = append(metadata, pogs.Metadata{Key: headerPrefix + name, Val: value})
		}
	}
	client := rpc.RequestClientStream{ReadWriteCloser: stream}
	if err := client.WriteConnectRequestData(destination, kind, metadata...); err != nil {
		return nil, err
	}
	go func() {
		if _, err := io.Copy(stream, v.body); err != nil {
			stream.CancelWrite(0)
		} else {
			stream.Close()
		}
	}()

	answer, err := client.ReadConnectResponseData()
	if err != nil {
		return nil, err
	}
	if answer.Error != "" {
		return nil, errors.New(answer.Error)
	}
	response := &http.Response{Header: http.Header{}, Body: io.NopCloser(stream)}
	for _, field := range answer.Metadata {
		if name, isHeader := strings.CutPrefix(field.Key, headerPrefix); isHeader {
			response.Header.Add(name, field.Val)
		} else if field.Key == connection.HTTPStatus {
			response.StatusCode, err = strconv.Atoi(field.Val)
		}
	}
	return response, err
}
