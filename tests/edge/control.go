// What tests ask of the edge itself.

package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
)

func (e *edge) serveControl(listener net.Listener) error {
	routes := http.NewServeMux()
	// Signs the claims in the body.
	routes.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		claims, _ := io.ReadAll(r.Body)
		writeJSON(w, signToken(claims))
	})
	routes.HandleFunc("GET /pods/{pod}", e.withConnector(func(w http.ResponseWriter, _ *http.Request, c *connector) {
		writeJSON(w, map[string]string{"id": c.key.ID, "tunnel": c.key.Tunnel, "protocol": c.protocol()})
	}))
	// Offers the body as the next version, past the API and its checks. The answer is the refusal, or null.
	routes.HandleFunc("PUT /pods/{pod}/document", e.withConnector(func(w http.ResponseWriter, r *http.Request, c *connector) {
		config, _ := io.ReadAll(r.Body)
		e.mutex.Lock()
		next := document{c.applied + 1, config}
		e.mutex.Unlock()
		switch refusal, err := c.offer(r.Context(), next); {
		case err != nil:
			http.Error(w, err.Error(), http.StatusBadGateway)
		case refusal != nil:
			writeJSON(w, refusal.Error())
		default:
			writeJSON(w, nil)
		}
	}))
	routes.HandleFunc("GET /flows/{address}", e.serveFlow)
	return http.Serve(listener, routes)
}

func (e *edge) withConnector(handle func(http.ResponseWriter, *http.Request, *connector)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := e.pick(func(c *connector) bool { return c.pod == r.PathValue("pod") })
		if c == nil {
			http.Error(w, "the pod's connector is not registered", http.StatusNotFound)
			return
		}
		defer c.inFlight.Done()
		handle(w, r, c)
	}
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}
