//! The workloads that tests with real pods start from.

use serde_json::{Value, json};

use super::{API_PORT, CLOUDFLARED_IMAGE, ENTRANCE_PORT, HTTP_PORT, REGISTRY_PORT, STAND_IN_IMAGE, STAND_IN_NAMESPACE};
use crate::sandbox::{Manifest, ZONE, fixture};

/// The label of the namespaces that the next run deletes.
pub(super) const MARK: &str = "flaregate-test";
/// Where cloudflared's image looks for the edge, over TCP or UDP.
const TUNNEL_PORT: u16 = 7844;

/// A namespace that enforces restricted Pod Security, and that the next run deletes.
pub fn namespace(name: &str) -> Manifest {
    fixture::namespace(name).label(MARK, "").label("pod-security.kubernetes.io/enforce", "restricted")
}

/// [`fixture::standard`] in the namespace `name`, with a tunnel of that name at Cloudflare, and an [`origin`]
/// `web` at `name`.example.com.
pub fn site(name: &str) -> Vec<Manifest> {
    let tunnel = json!({"spec": {"tunnel": {"name": name}, "cloudflared": {"image": CLOUDFLARED_IMAGE}}});
    let route = fixture::route_for("web", &format!("{name}.{ZONE}")).set("/spec/parentRefs/0/namespace", name);
    let inside = [fixture::secret(), fixture::tunnel().merge(tunnel), fixture::gateway(), fixture::dns()];
    let inside = inside.into_iter().chain(origin("web")).chain([route]).map(|object| object.namespace(name));
    [namespace(name), fixture::class()].into_iter().chain(inside).collect()
}

/// An [echo](crate::edge::echo) pod, and its Service on port 80. They have no namespace yet.
pub fn origin(name: &str) -> [Manifest; 2] {
    workload(
        name,
        json!([container(name, json!(["/stand-in", "origin", name]), HTTP_PORT)]),
        json!([{"name": "http", "port": 80, "targetPort": HTTP_PORT}]),
    )
}

/// One pod with the stand-in for the API and the mock edge.
pub(super) fn cloudflare() -> Vec<Manifest> {
    let ports = json!([
        {"name": "api", "port": API_PORT},
        {"name": "visitors", "port": HTTP_PORT},
        {"name": "http2", "port": TUNNEL_PORT},
        {"name": "quic", "port": TUNNEL_PORT, "protocol": "UDP"},
    ]);
    let edge = json!([
        "/edge",
        "serve",
        "-certificate=/certificate",
        format!("-registry=http://127.0.0.1:{REGISTRY_PORT}"),
        format!("-connectors=:{TUNNEL_PORT}"),
        format!("-visitors=:{HTTP_PORT}"),
        format!("-entrance=:{ENTRANCE_PORT}"),
    ]);
    let containers =
        json!([container("api", json!(["/stand-in", "cloudflare"]), API_PORT), container("edge", edge, HTTP_PORT)]);
    let objects = workload("cloudflare", containers, ports).map(|it| it.namespace(STAND_IN_NAMESPACE));
    [namespace(STAND_IN_NAMESPACE)].into_iter().chain(objects).collect()
}

fn container(name: &str, command: Value, ready_port: u16) -> Value {
    json!({
        "name": name,
        "image": STAND_IN_IMAGE,
        "command": command,
        "readinessProbe": {"tcpSocket": {"port": ready_port}, "periodSeconds": 1},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    })
}

fn workload(name: &str, containers: Value, ports: Value) -> [Manifest; 2] {
    let labels = json!({"app": name});
    let pod = json!({
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": containers,
    });
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    });
    let service = json!({"apiVersion": "v1", "kind": "Service", "spec": {"selector": labels, "ports": ports}});
    [deployment, service].map(|object| Manifest(object).name(name))
}
