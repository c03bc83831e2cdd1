//! The installation that the guides start from.

use flaregate_tests::sandbox::{Builder, Manifest, NAMESPACE, Sandbox, fixture};
use serde_json::json;

const NAME: &str = "cloudflare";

/// A sandbox with the quickstart's objects for example.com, applied by hand. Only `default` may use the policy `login`.
pub async fn quickstart(builder: Builder) -> Sandbox {
    let sandbox = builder.start().await;
    let everyone = json!({"namespaces": {"from": "All"}});
    let listeners = json!([
        {"name": "apex", "protocol": "HTTP", "port": 80, "hostname": "example.com", "allowedRoutes": everyone},
        {"name": "subdomains", "protocol": "HTTP", "port": 80, "hostname": "*.example.com", "allowedRoutes": everyone},
        {"name": "tcp", "protocol": "TCP", "port": 22, "allowedRoutes": everyone},
    ]);
    let gateway = fixture::gateway().name(NAME).annotation("cfgate.io/tunnel-ref", NAME);
    let namespaced = [
        fixture::secret(),
        fixture::tunnel_named(NAME),
        fixture::dns().name(NAME).set("/spec/tunnelRef/name", NAME),
        gateway.set("/spec/gatewayClassName", NAME).set("/spec/listeners", listeners),
        fixture::access_policy().name("login").set("/spec/name", "login"),
    ];
    let parameters = json!({"spec": {"parameters": {"namespace": NAMESPACE, "name": NAME}}});
    let classes = [fixture::class().name(NAME), fixture::ingress_class().merge(parameters)];
    let grant =
        |kind| fixture::grant((kind, "default"), ("CloudflareAccessPolicy", NAMESPACE)).set("/spec/to/0/name", "login");
    let grants = ["Ingress", "HTTPRoute", "TCPRoute"].map(grant);
    sandbox.apply((classes, (namespaced.map(|object: Manifest| object.namespace(NAMESPACE)), grants))).await.ok();
    sandbox
}
