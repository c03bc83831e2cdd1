// A connector's life at the edge, on either protocol: it registers, follows its document, unregisters and drains.

package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"sync"

	"github.com/cloudflare/cloudflared/tunnelrpc"
	"github.com/cloudflare/cloudflared/tunnelrpc/pogs"
	"github.com/google/uuid"
)

// transport is a connection from cloudflared.
type transport interface {
	protocol() string
	// send returns the answer's head. For a WebSocket that the origin took, its status is 101.
	send(ctx context.Context, request *visit) (*http.Response, error)
	configure(ctx context.Context, next document) (*pogs.UpdateConfigurationResponse, error)
	close()
}

type edge struct {
	certificate tls.Certificate
	registry    registry

	mutex sync.Mutex
	// The newest connection of each registered connector.
	connectors map[connectorKey]*connector
}

func newEdge(certificate tls.Certificate, registry registry) *edge {
	return &edge{certificate: certificate, registry: registry, connectors: map[connectorKey]*connector{}}
}

type connector struct {
	transport
	edge *edge
	// The namespace that it dialled from, if `edge pod` made that.
	pod string
	// Ends with the control stream.
	ctx      context.Context
	inFlight sync.WaitGroup

	// Guarded by the edge's mutex.
	key          connectorKey
	takesVisits  bool
	unregistered bool
	applied      int32
}

// attend serves a connection's control stream, and closes the connection when nothing is left to do on it.
func (e *edge) attend(connection transport, control io.ReadWriteCloser, pod string) {
	defer connection.close()
	ctx, cancel := context.WithCancel(context.Background())
	c := &connector{transport: connection, edge: e, pod: pod, ctx: ctx}
	_ = tunnelrpc.NewRegistrationServer(c).Serve(ctx, control)
	cancel()
	if c.leave(false) {
		c.inFlight.Wait()
	}
}

func (c *connector) RegisterConnection(
	ctx context.Context, auth pogs.TunnelAuth, tunnel uuid.UUID, _ byte, options *pogs.ConnectionOptions,
) (*pogs.ConnectionDetails, error) {
	id, err := uuid.FromBytes(options.Client.ClientID)
	if err != nil {
		return nil, err
	}
	key := connectorKey{tunnel.String(), id.String()}
	c.edge.mutex.Lock()
	defer c.edge.mutex.Unlock()
	if err := c.edge.registry.register(ctx, key, auth.AccountTag, auth.TunnelSecret); err != nil {
		log.Printf("refused connector %s: %v", id, err)
		return nil, fmt.Errorf("Unauthorized: %w", err)
	}
	log.Printf("connector %s of tunnel %s registered over %s", id, tunnel, c.protocol())
	c.key, c.edge.connectors[key] = key, c
	go func() {
		if err := c.followDocument(); c.ctx.Err() == nil && !c.leave(false) {
			log.Printf("closing connector %s: %v", id, err)
			c.close()
		}
	}()
	return &pogs.ConnectionDetails{UUID: uuid.New(), Location: "mock01", TunnelIsRemotelyManaged: true}, nil
}

func (c *connector) UnregisterConnection(context.Context) {
	c.leave(true)
}

func (c *connector) UpdateLocalConfiguration(context.Context, []byte) error {
	return errors.New("every tunnel here is remotely managed")
}

// leave stops new visits and tells the stand-in. It returns whether the connector has unregistered, now or before.
func (c *connector) leave(unregistering bool) bool {
	c.edge.mutex.Lock()
	defer c.edge.mutex.Unlock()
	c.unregistered = c.unregistered || unregistering
	if c.edge.connectors[c.key] == c {
		delete(c.edge.connectors, c.key)
		log.Printf("connector %s left (unregistered: %t)", c.key.ID, c.unregistered)
		if err := c.edge.registry.leave(c.key, c.unregistered); err != nil {
			log.Print(err)
		}
	}
	return c.unregistered
}

// followDocument pushes each version, since cloudflared never asks. Visits begin once the first has been offered.
func (c *connector) followDocument() error {
	for offered := int32(-1); ; {
		next, err := c.edge.registry.documentAfter(c.ctx, c.key, offered)
		if err != nil {
			return err
		}
		// Version 0 is a tunnel with no document.
		if offered = next.Version; offered > 0 {
			if _, err := c.offer(c.ctx, next); err != nil {
				return err
			}
		}
		c.edge.mutex.Lock()
		c.takesVisits = true
		applied := c.applied
		c.edge.mutex.Unlock()
		if err := c.edge.registry.reportApplied(c.ctx, c.key, applied); err != nil {
			return err
		}
	}
}

// offer returns cloudflared's reason if it refuses the document.
func (c *connector) offer(ctx context.Context, next document) (refusal, err error) {
	answer, err := c.configure(ctx, next)
	if err != nil {
		return nil, err
	}
	if answer.Err != nil {
		log.Printf("connector %s refused version %d: %v", c.key.ID, next.Version, answer.Err)
	}
	c.edge.mutex.Lock()
	defer c.edge.mutex.Unlock()
	c.applied = max(answer.LastAppliedVersion, 0)
	return answer.Err, nil
}

// pick chooses at random among the connectors that take visits. The caller must end its use with inFlight.Done.
func (e *edge) pick(wanted func(*connector) bool) *connector {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	var candidates []*connector
	for _, c := range e.connectors {
		if c.takesVisits && wanted(c) {
			candidates = append(candidates, c)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	chosen := candidates[rand.IntN(len(candidates))]
	chosen.inFlight.Add(1)
	return chosen
}
