// The suite's clients. Its hostnames have no DNS records, so each connection tells the mock edge which tunnel the
// Gateway's address names. The requests are as the suite wrote them.

package conformance

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	suitegrpc "sigs.k8s.io/gateway-api/conformance/utils/grpc"
	"sigs.k8s.io/gateway-api/conformance/utils/roundtripper"
)

// edge is the address of the mock edge's entrance, a node port.
type edge string

func findEdge(t *testing.T, cluster client.Client) edge {
	var nodes corev1.NodeList
	var service corev1.Service
	require.NoError(t, cluster.List(t.Context(), &nodes))
	key := client.ObjectKey{Namespace: "flaregate-stand-in", Name: "entrance"}
	require.NoError(t, cluster.Get(t.Context(), key, &service), "the cluster is not prepared: use `make conformance`")

	addresses := nodes.Items[0].Status.Addresses
	internal := slices.IndexFunc(addresses, func(it corev1.NodeAddress) bool { return it.Type == corev1.NodeInternalIP })
	require.NotEqual(t, -1, internal, "the node has no internal address")
	return edge(net.JoinHostPort(addresses[internal].Address, fmt.Sprint(service.Spec.Ports[0].NodePort)))
}

// dial takes a Gateway's address, with or without a port, and names its tunnel to the edge.
func (e edge) dial(ctx context.Context, network, gateway string) (net.Conn, error) {
	tunnel, isTunnel := strings.CutSuffix((&url.URL{Host: gateway}).Hostname(), ".cfargotunnel.com")
	if !isTunnel {
		return nil, fmt.Errorf("%s is not the address of a tunnel", gateway)
	}
	connection, err := new(net.Dialer).DialContext(ctx, network, string(e))
	if err != nil {
		return nil, err
	}
	if _, err := fmt.Fprintln(connection, tunnel); err != nil {
		connection.Close()
		return nil, err
	}
	return connection, nil
}

// relay joins the listener's first connection to a Gateway.
func (e edge) relay(listener net.Listener, gateway string) {
	near, err := listener.Accept()
	if err != nil {
		return
	}
	defer near.Close()
	far, err := e.dial(context.Background(), "tcp", gateway)
	if err != nil {
		return
	}
	defer far.Close()
	go io.Copy(far, near)
	_, _ = io.Copy(near, far)
}

type httpClient struct {
	edge
	standard roundtripper.DefaultRoundTripper
}

func (c httpClient) CaptureRoundTrip(
	request roundtripper.Request,
) (*roundtripper.CapturedRequest, *roundtripper.CapturedResponse, error) {
	if request.URL.Scheme == "https" {
		// Anywhere else, a skip would reach the report as a pass.
		require.Contains(request.T, request.T.Name(), withoutHTTPS, "the test uses HTTPS and is not among the skips")
		request.T.Skip(edgeEndsTLS)
	}
	// The suite's transport for this protocol takes no dialer.
	if request.Protocol == roundtripper.H2CPriorKnowledgeProtocol {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, nil, err
		}
		defer listener.Close()
		go c.relay(listener, request.URL.Host)
		request.Host, request.URL.Host = cmp.Or(request.Host, request.URL.Host), listener.Addr().String()
	}
	return c.standard.CaptureRoundTrip(request)
}

// grpcClient opens a connection for each call, because a connection has one authority.
type grpcClient struct{ edge }

func (c grpcClient) SendRPC(
	t *testing.T, gateway string, expected suitegrpc.ExpectedResponse, timeout time.Duration,
) (*suitegrpc.Response, error) {
	authority := gateway
	if expected.RequestMetadata != nil {
		authority = cmp.Or(expected.RequestMetadata.Authority, gateway)
	}
	plain := grpc.WithTransportCredentials(insecure.NewCredentials())
	dialer := grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		return c.dial(ctx, "tcp", address)
	})
	connection, err := grpc.NewClient("passthrough:///"+gateway, plain, dialer, grpc.WithAuthority(authority))
	if err != nil {
		return nil, err
	}
	standard := suitegrpc.DefaultClient{Conn: connection}
	defer standard.Close()
	return standard.SendRPC(t, gateway, expected, timeout)
}

func (grpcClient) Close() {}

type webSocketDialer struct{ edge }

func (d webSocketDialer) Dial(location, protocol, origin string) (*websocket.Conn, error) {
	config, err := websocket.NewConfig(location, origin)
	if err != nil {
		return nil, err
	}
	if protocol != "" {
		config.Protocol = []string{protocol}
	}
	connection, err := d.dial(context.Background(), "tcp", config.Location.Host)
	if err != nil {
		return nil, err
	}
	socket, err := websocket.NewClient(config, connection)
	if err != nil {
		connection.Close()
	}
	return socket, err
}
