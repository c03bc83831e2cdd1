//! The workloads that tests with real pods start from.

use serde_json::{Value, json};

use super::{API_PORT, HTTP_PORT, STAND_IN_IMAGE, STAND_IN_NAMESPACE};
use crate::connector::TUNNEL_PORT;
use crate::sandbox::{Manifest, ZONE, fixture};

/// The label of the namespaces that the next run deletes.
pub(super) const MARK: &str = "flaregate-test";

/// A namespace that enforces restricted Pod Security, and that the next run deletes.
pub fn namespace(name: &str) -> Manifest {
    fixture::namespace(name).label(MARK, "").label("pod-security.kubernetes.io/enforce", "restricted")
}

/// [`fixture::standard`] in the namespace `name`, with a tunnel of that name at Cloudflare, stand-in connectors, and an
/// [`origin`] `web` at `name`.example.com.
pub fn site(name: &str) -> Vec<Manifest> {
    let tunnel = json!({"spec": {"tunnel": {"name": name}, "cloudflared": {"image": STAND_IN_IMAGE}}});
    let route = fixture::route_for("web", &format!("{name}.{ZONE}")).set("/spec/parentRefs/0/namespace", name);
    let inside = [fixture::secret(), fixture::tunnel().merge(tunnel), fixture::gateway(), fixture::dns()];
    let inside = inside.into_iter().chain(origin("web")).chain([route]).map(|object| object.namespace(name));
    [namespace(name), fixture::class()].into_iter().chain(inside).collect()
}

/// An [echo](crate::connector::echo) pod, and its Service on port 80. They have no namespace yet.
pub fn origin(name: &str) -> [Manifest; 2] {
    workload(name, &["origin", name], json!([{"name": "http", "port": 80, "targetPort": HTTP_PORT}]))
}

pub(super) fn cloudflare() -> Vec<Manifest> {
    let ports = [("api", API_PORT), ("visitors", HTTP_PORT), ("connectors", TUNNEL_PORT)];
    let ports = ports.map(|(name, port)| json!({"name": name, "port": port}));
    let objects = workload("cloudflare", &["cloudflare"], json!(ports)).map(|it| it.namespace(STAND_IN_NAMESPACE));
    [namespace(STAND_IN_NAMESPACE)].into_iter().chain(objects).collect()
}

fn workload(name: &str, args: &[&str], ports: Value) -> [Manifest; 2] {
    let labels = json!({"app": name});
    let container = json!({
        "name": name,
        "image": STAND_IN_IMAGE,
        "command": ["/stand-in"],
        "args": args,
        "readinessProbe": {"tcpSocket": {"port": HTTP_PORT}, "periodSeconds": 1},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let pod = json!({
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    });
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    });
    let service = json!({"apiVersion": "v1", "kind": "Service", "spec": {"selector": labels, "ports": ports}});
    [deployment, service].map(|object| Manifest(object).name(name))
}
