//! The objects that most scenarios start from, all in the namespace `default`.
//!
//! Tunnel `t` uses the Secret `cloudflare`. Gateway `gw`, of class `cfgate`, is on `t`. CloudflareDNS `d` discovers
//! routes for example.com. HTTPRoute `web` sends app.example.com to Service `web:80`.

use serde_json::{Value, json};

use super::{ACCOUNT_ID, API_TOKEN, Manifest, NAMESPACE, ZONE};

const CFGATE: &str = "cfgate.io/v1alpha1";
const PLANES: &str = "cf.k8s.lex.la/v1alpha1";
const NETWORKING: &str = "networking.k8s.io/v1";
const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";

/// Everything in the module's description.
pub fn standard() -> Vec<Manifest> {
    [platform(), vec![service(), route()]].concat()
}

/// [`standard`] without the Service and the route.
pub fn platform() -> Vec<Manifest> {
    vec![secret(), tunnel(), class(), gateway(), dns()]
}

/// [`standard`] without the CloudflareDNS.
pub fn published() -> Vec<Manifest> {
    vec![secret(), tunnel(), class(), gateway(), service(), route()]
}

pub fn namespace(name: &str) -> Manifest {
    Manifest(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
}

pub fn secret() -> Manifest {
    object("v1", "Secret", "cloudflare").merge(json!({"stringData": {"CLOUDFLARE_API_TOKEN": API_TOKEN}}))
}

pub fn tunnel() -> Manifest {
    tunnel_named("t")
}

/// A tunnel with this name both in the cluster and at Cloudflare.
pub fn tunnel_named(name: &str) -> Manifest {
    let cloudflare = json!({"accountId": ACCOUNT_ID, "secretRef": {"name": "cloudflare"}});
    with_spec(CFGATE, "CloudflareTunnel", name, json!({"tunnel": {"name": name}, "cloudflare": cloudflare}))
}

pub fn class() -> Manifest {
    with_spec(
        GATEWAY_API,
        "GatewayClass",
        "cfgate",
        json!({"controllerName": "cfgate.io/cloudflare-tunnel-controller"}),
    )
    .merge(json!({"metadata": {"namespace": null}}))
}

/// Its one listener, `http`, admits routes from every namespace.
pub fn gateway() -> Manifest {
    let listener =
        json!({"name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": {"namespaces": {"from": "All"}}});
    with_spec(GATEWAY_API, "Gateway", "gw", json!({"gatewayClassName": "cfgate", "listeners": [listener]}))
        .annotation("cfgate.io/tunnel-ref", "t")
}

pub fn dns() -> Manifest {
    let source = json!({"gatewayRoutes": {"enabled": true}});
    with_spec(
        CFGATE,
        "CloudflareDNS",
        "d",
        json!({"tunnelRef": {"name": "t"}, "zones": [{"name": ZONE}], "source": source}),
    )
}

pub fn service() -> Manifest {
    with_spec("v1", "Service", "web", json!({"selector": {"app": "web"}, "ports": [{"name": "http", "port": 80}]}))
}

/// One ready endpoint of [`service`], which no controller makes here.
pub fn endpoints() -> Manifest {
    let endpoints = json!({"addressType": "IPv4", "ports": [{"name": "http", "port": 80}], "endpoints": [{"addresses": ["10.244.9.9"]}]});
    object("discovery.k8s.io/v1", "EndpointSlice", "web").label("kubernetes.io/service-name", "web").merge(endpoints)
}

pub fn route() -> Manifest {
    route_for("web", "app.example.com")
}

/// A route on `default/gw` to the Service `web` of the route's own namespace.
pub fn route_for(name: &str, hostname: &str) -> Manifest {
    let spec = json!({
        "parentRefs": [{"name": "gw", "namespace": "default"}],
        "hostnames": [hostname],
        "rules": [{"backendRefs": [{"name": "web", "port": 80}]}],
    });
    with_spec(GATEWAY_API, "HTTPRoute", name, spec)
}

/// IngressClass `cloudflare`, whose Ingresses attach to `default/gw`.
pub fn ingress_class() -> Manifest {
    with_spec(NETWORKING, "IngressClass", "cloudflare", json!({"controller": "cfgate.io/cloudflare-tunnel-controller"}))
        .spec("parameters: {apiGroup: gateway.networking.k8s.io, kind: Gateway, scope: Namespace, namespace: default, name: gw}")
        .merge(json!({"metadata": {"namespace": null}}))
}

/// [`route`] as an Ingress.
pub fn ingress() -> Manifest {
    ingress_for("web", "app.example.com")
}

/// [`route_for`] as an Ingress of [`ingress_class`], which names the Service's port.
pub fn ingress_for(name: &str, hostname: &str) -> Manifest {
    let backend = json!({"service": {"name": "web", "port": {"name": "http"}}});
    let rule = json!({"host": hostname, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}});
    with_spec(NETWORKING, "Ingress", name, json!({"ingressClassName": "cloudflare", "rules": [rule]}))
}

/// Gateway `tcp` on the tunnel `t`. Its one listener, on port 5432, admits TCPRoutes from every namespace.
pub fn tcp_gateway() -> Manifest {
    gateway()
        .name("tcp")
        .spec("{listeners: [{name: tcp, protocol: TCP, port: 5432, allowedRoutes: {namespaces: {from: All}}}]}")
}

/// A TCPRoute on [`tcp_gateway`] to the Service `web` of the route's own namespace.
pub fn tcp_route(name: &str, hostname: &str) -> Manifest {
    let route = route_for(name, hostname).set("/kind", "TCPRoute").set("/spec/parentRefs/0/name", "tcp");
    route.spec("{hostnames: null}").annotation("cfgate.io/hostname", hostname)
}

/// CloudflareAccessPolicy `staff`, which allows the addresses of example.com.
pub fn access_policy() -> Manifest {
    let spec = json!({
        "cloudflareRef": {"name": "cloudflare", "accountId": ACCOUNT_ID},
        "name": "staff",
        "decision": "allow",
        "include": [{"emailDomain": {"domain": ZONE}}],
    });
    with_spec(CFGATE, "CloudflareAccessPolicy", "staff", spec)
}

/// CloudflareAccessApplication `app`, which puts the route `web` behind the policy `staff`.
pub fn access_application() -> Manifest {
    let target = json!({"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": "web"});
    with_spec(
        CFGATE,
        "CloudflareAccessApplication",
        "app",
        json!({"targetRef": target, "policyRefs": [{"name": "staff"}]}),
    )
}

/// A Secret with one key.
pub fn secret_with(name: &str, key: &str, value: &str) -> Manifest {
    secret().name(name).set("/stringData", json!({key: value}))
}

/// The class `planes` of `cf.k8s.lex.la` on an existing tunnel, with its config `main`, which names no account.
pub fn plane_class(tunnel_id: &str) -> Vec<Manifest> {
    let spec = json!({"cloudflareCredentialsSecretRef": {"name": "api"}, "tunnelID": tunnel_id});
    let config = with_spec(PLANES, "GatewayClassConfig", "main", spec).merge(json!({"metadata": {"namespace": null}}));
    let class = class().name("planes").spec(
        "{controllerName: cf.k8s.lex.la/tunnel-controller, \
         parametersRef: {group: cf.k8s.lex.la, kind: GatewayClassConfig, name: main}}",
    );
    vec![secret_with("api", "api-token", API_TOKEN).namespace(NAMESPACE), config, class]
}

/// Gateway `gw` on the shared plane of [`plane_class`].
pub fn shared_gateway() -> Manifest {
    gateway().merge(json!({"metadata": {"annotations": null}})).spec("{gatewayClassName: planes}")
}

/// The Secret with a connector token, the GatewayConfig `own`, and Gateway `gw` with a plane of its own.
pub fn dedicated_gateway(namespace: &str, token: &str) -> Vec<Manifest> {
    let gateway = shared_gateway()
        .spec("{infrastructure: {parametersRef: {group: cf.k8s.lex.la, kind: GatewayConfig, name: own}}}");
    let config = with_spec(PLANES, "GatewayConfig", "own", json!({"tunnelTokenSecretRef": {"name": "token"}}));
    [secret_with("token", "tunnel-token", token), config, gateway].map(|object| object.namespace(namespace)).into()
}

/// The ReferenceGrant that lets a kind in one namespace refer to a kind in another. Each is `(kind, namespace)`.
pub fn grant(from: (&str, &str), to: (&str, &str)) -> Manifest {
    let group = |kind: &str| match kind {
        "Ingress" => "networking.k8s.io",
        "Secret" | "Service" => "",
        "Gateway" | "HTTPRoute" | "TCPRoute" => "gateway.networking.k8s.io",
        _ => "cfgate.io",
    };
    let spec = json!({
        "from": [{"group": group(from.0), "kind": from.0, "namespace": from.1}],
        "to": [{"group": group(to.0), "kind": to.0}],
    });
    let name = format!("{}-{}-to-{}", from.1, from.0, to.0).to_lowercase();
    with_spec(GATEWAY_API, "ReferenceGrant", &name, spec).namespace(to.1)
}

fn object(api_version: &str, kind: &str, name: &str) -> Manifest {
    Manifest(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default"}}))
}

fn with_spec(api_version: &str, kind: &str, name: &str, spec: Value) -> Manifest {
    object(api_version, kind, name).merge(json!({"spec": spec}))
}

/// The chart values of the README's installation. They need [`secret`] in the release's namespace.
pub fn quickstart() -> Value {
    let login = json!({"emailDomains": [ZONE]});
    json!({"quickstart": {"domain": ZONE, "accountId": ACCOUNT_ID, "secretName": "cloudflare", "login": login}})
}
