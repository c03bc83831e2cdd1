// The suite's clients, taking the edge's place: each connects to a connector of the tunnel that the Gateway's address
// names, and sends the request as the suite wrote it.

package conformance

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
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

// On the Service in front of a tunnel's connectors. Its value is the tunnel's hostname.
const tunnelLabel = "flaregate-test-tunnel"

// connectors holds a node port's address for each tunnel's hostname.
type connectors map[string]string

func findConnectors(t *testing.T, cluster client.Client) connectors {
	var nodes corev1.NodeList
	var services corev1.ServiceList
	require.NoError(t, cluster.List(t.Context(), &nodes))
	require.NoError(t, cluster.List(t.Context(), &services, client.HasLabels{tunnelLabel}))
	require.NotEmpty(t, services.Items, "the cluster is not prepared: use `make conformance`")

	found := connectors{}
	for _, address := range nodes.Items[0].Status.Addresses {
		if address.Type != corev1.NodeInternalIP {
			continue
		}
		for _, service := range services.Items {
			port := fmt.Sprint(service.Spec.Ports[0].NodePort)
			found[service.Labels[tunnelLabel]] = net.JoinHostPort(address.Address, port)
		}
		break
	}
	return found
}

// behind takes a Gateway's address, with or without a port.
func (c connectors) behind(gateway string) (string, error) {
	address, ok := c[(&url.URL{Host: gateway}).Hostname()]
	if !ok {
		return "", fmt.Errorf("%s is not the address of a tunnel", gateway)
	}
	return address, nil
}

type httpClient struct {
	connectors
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
	address, err := c.behind(request.URL.Host)
	if err != nil {
		return nil, nil, err
	}
	request.Host = cmp.Or(request.Host, request.URL.Host)
	request.URL.Host = address
	return c.standard.CaptureRoundTrip(request)
}

// grpcClient opens a connection for each call, because a connection has one authority.
type grpcClient struct{ connectors }

func (c grpcClient) SendRPC(
	t *testing.T, gateway string, expected suitegrpc.ExpectedResponse, timeout time.Duration,
) (*suitegrpc.Response, error) {
	address, err := c.behind(gateway)
	if err != nil {
		return nil, err
	}
	authority := gateway
	if expected.RequestMetadata != nil {
		authority = cmp.Or(expected.RequestMetadata.Authority, gateway)
	}
	plain := grpc.WithTransportCredentials(insecure.NewCredentials())
	connection, err := grpc.NewClient(address, plain, grpc.WithAuthority(authority), grpc.WithNoProxy())
	if err != nil {
		return nil, err
	}
	standard := suitegrpc.DefaultClient{Conn: connection}
	defer standard.Close()
	return standard.SendRPC(t, address, expected, timeout)
}

func (grpcClient) Close() {}

type webSocketDialer struct{ connectors }

func (d webSocketDialer) Dial(location, protocol, origin string) (*websocket.Conn, error) {
	config, err := websocket.NewConfig(location, origin)
	if err != nil {
		return nil, err
	}
	if protocol != "" {
		config.Protocol = []string{protocol}
	}
	address, err := d.behind(config.Location.Host)
	if err != nil {
		return nil, err
	}
	connection, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	socket, err := websocket.NewClient(config, connection)
	if err != nil {
		connection.Close()
	}
	return socket, err
}
