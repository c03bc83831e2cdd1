// The client of tests/src/edge/registry.rs, through which the edge reads and changes the stand-in's account.

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
)

type registry struct {
	url    string
	client *http.Client
}

func newRegistry(url string) registry {
	return registry{url, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}}
}

// connectorKey names a connector at Cloudflare.
type connectorKey struct {
	Tunnel string `json:"tunnel"`
	ID     string `json:"id"`
}

type document struct {
	Version int32           `json:"version"`
	Config  json.RawMessage `json:"config"`
}

func (r registry) register(ctx context.Context, key connectorKey, account string, secret []byte) error {
	return r.call(ctx, "register", map[string]any{"connector": key, "account": account, "secret": secret}, nil)
}

// documentAfter waits for a higher version. It fails once the API has closed the connector's connections.
func (r registry) documentAfter(ctx context.Context, key connectorKey, version int32) (document, error) {
	var next document
	err := r.call(ctx, "document", map[string]any{"connector": key, "version": version}, &next)
	return next, err
}

func (r registry) reportApplied(ctx context.Context, key connectorKey, version int32) error {
	return r.call(ctx, "applied", map[string]any{"connector": key, "version": version}, nil)
}

func (r registry) leave(key connectorKey, unregistered bool) error {
	return r.call(context.Background(), "leave", map[string]any{"connector": key, "unregistered": unregistered}, nil)
}

// tunnelOf follows a hostname's proxied CNAME.
func (r registry) tunnelOf(ctx context.Context, hostname string) (string, error) {
	var tunnel string
	err := r.call(ctx, "resolve", hostname, &tunnel)
	return tunnel, err
}

// tunnelFor follows the private route of an address and port.
func (r registry) tunnelFor(ctx context.Context, address string) (string, error) {
	var tunnel string
	err := r.call(ctx, "route", address, &tunnel)
	return tunnel, err
}

func (r registry) call(ctx context.Context, name string, input, output any) error {
	request := must(http.NewRequestWithContext(ctx, "POST", r.url+"/"+name, bytes.NewReader(must(json.Marshal(input)))))
	request.Header.Set("Content-Type", "application/json")
	response, err := r.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode != http.StatusOK:
		return errors.New(string(body))
	case output == nil:
		return nil
	}
	return json.Unmarshal(body, output)
}
