// Package conformance runs Gateway API's conformance suite on a cluster that conformance-setup has prepared.
package conformance

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/gateway-api/conformance"
	"sigs.k8s.io/gateway-api/conformance/tests"
	"sigs.k8s.io/gateway-api/conformance/utils/roundtripper"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
	"sigs.k8s.io/yaml"
)

// Ends the name of a skipped test when its other cases run.
const withoutHTTPS = "WithoutHTTPS"

const edgeEndsTLS = "it expects the listener's certificate, and visitors get that of Cloudflare's edge"

// The tests of claimed features that no tunnel can meet, with the reasons.
var skips = map[string]string{
	tests.HTTPRouteHTTPSListener.ShortName:         edgeEndsTLS,
	tests.HTTPRouteRedirectPortAndScheme.ShortName: edgeEndsTLS,
	tests.BackendTLSPolicy.ShortName:               edgeEndsTLS,
}

// The suite takes the features to test from the GatewayClass's status.
func TestConformance(t *testing.T) {
	options := conformance.DefaultOptions(t)
	edge := findEdge(t, options.Client)
	options.RoundTripper = httpClient{edge, roundtripper.DefaultRoundTripper{
		Debug:             options.Debug,
		TimeoutConfig:     options.TimeoutConfig,
		CustomDialContext: edge.dial,
	}}
	options.GRPCClient = grpcClient{edge}
	options.WebSocketDialer = webSocketDialer{edge}
	options.Client = dedicatingClient{options.Client}
	options.ManifestFS = []fs.FS{offlineManifests{conformance.Manifests}}
	options.GatewayClassName = "conformance"
	options.Implementation.Project = "flaregate"
	options.SkipTests = slices.Collect(maps.Keys(skips))
	options.ConformanceProfiles = []suite.ConformanceProfileName{
		suite.GatewayHTTPConformanceProfileName,
		suite.GatewayGRPCConformanceProfileName,
	}

	// The suite records a parallel test as passed before it has run.
	all := slices.Clone(tests.ConformanceTests)
	for i := range all {
		all[i].Parallel = false
	}

	run, err := suite.NewConformanceTestSuite(options)
	require.NoError(t, err)
	run.Setup(t, all)
	require.NoError(t, run.Run(t, all))
	if options.ReportOutputPath != "" {
		writeReport(t, run, options.ReportOutputPath)
	}

	// The report counts these as skipped, but their cases in plain HTTP must pass all the same.
	run.Client = options.Client
	for _, test := range all {
		if reason, skipped := skips[test.ShortName]; skipped {
			t.Logf("%s is skipped: %s", test.ShortName, reason)
			test.ShortName += withoutHTTPS
			t.Run(test.ShortName, func(t *testing.T) { test.Run(t, run) })
		}
	}
}

func writeReport(t *testing.T, run *suite.ConformanceTestSuite, path string) {
	report, err := run.Report()
	require.NoError(t, err)
	text, err := yaml.Marshal(report)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, text, 0o644))
}

// dedicatingClient gives a Gateway a plane of its own if conformance-setup has made a GatewayConfig of its name.
type dedicatingClient struct{ client.Client }

func (c dedicatingClient) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	if err := c.dedicate(ctx, object); err != nil {
		return err
	}
	return c.Client.Create(ctx, object, options...)
}

func (c dedicatingClient) Update(ctx context.Context, object client.Object, options ...client.UpdateOption) error {
	if err := c.dedicate(ctx, object); err != nil {
		return err
	}
	return c.Client.Update(ctx, object, options...)
}

func (c dedicatingClient) dedicate(ctx context.Context, object client.Object) error {
	gateway, ok := object.(*unstructured.Unstructured)
	if !ok || gateway.GetKind() != "Gateway" {
		return nil
	}
	var config unstructured.Unstructured
	config.SetAPIVersion("cf.k8s.lex.la/v1alpha1")
	config.SetKind("GatewayConfig")
	if err := c.Get(ctx, client.ObjectKeyFromObject(gateway), &config); err != nil {
		return client.IgnoreNotFound(err)
	}
	reference := map[string]string{"group": "cf.k8s.lex.la", "kind": "GatewayConfig", "name": config.GetName()}
	return unstructured.SetNestedStringMap(gateway.Object, reference, "spec", "infrastructure", "parametersRef")
}
