// Enrolled devices, whose TCP flows follow the private routes of the default virtual network.

package main

import (
	"io"
	"net/http"
)

// serveFlow answers 101 once cloudflared has reached the address, and then carries the flow's bytes.
func (e *edge) serveFlow(w http.ResponseWriter, r *http.Request) {
	address := r.PathValue("address")
	tunnel, err := e.registry.tunnelFor(r.Context(), address)
	if err != nil {
		http.Error(w, err.Error(), statusUnreachable)
		return
	}
	c := e.pick(func(c *connector) bool { return c.key.Tunnel == tunnel })
	if c == nil {
		http.Error(w, "the tunnel has no connector", statusUnreachable)
		return
	}
	defer c.inFlight.Done()

	body, upload := io.Pipe()
	defer upload.Close()
	response, err := c.send(r.Context(), &visit{
		method: "GET", scheme: "http", host: address, target: "/",
		header: http.Header{}, body: body, length: -1, isFlow: true,
	})
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		w.WriteHeader(response.StatusCode)
		return
	}
	_ = relayWebSocket(w, response, upload)
}
