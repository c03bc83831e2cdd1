//! Routing through the proxy, judged by what a request meets in the compiled table.

mod backends;
mod listeners;
mod planes;
mod precedence;
mod size;
mod unknown_fields;

use std::collections::BTreeMap;

use super::{Binding, Guard, PlaneId, Ranking, Reason};
use crate::proxy::{self, BackendTarget, Scheme, ValueMatch};
use crate::testing::{host, snapshot_with};
use crate::{Key, Settings, Snapshot};

const CLASS_TUNNEL: &str = "11111111-1111-1111-1111-111111111111";

/// A class with its config, and the Services `s0` to `s3` in the namespace `app`.
fn world(settings: Settings, class_config: &str, documents: &[String]) -> Snapshot {
    let base = [
        "{kind: GatewayClass, metadata: {name: lex}, spec: {controllerName: cf.k8s.lex.la/tunnel-controller, \
         parametersRef: {group: cf.k8s.lex.la, kind: GatewayClassConfig, name: main}}}"
            .to_owned(),
        format!(
            "{{kind: GatewayClassConfig, metadata: {{name: main}}, \
             spec: {{cloudflareCredentialsSecretRef: {{name: c}}, tunnelID: '{CLASS_TUNNEL}', {class_config}}}}}"
        ),
    ];
    let services = (0..4).map(|n| object("Service", &format!("app/s{n}"), 0, "ports: [{name: web, port: 80}]"));
    let all: Vec<String> = base.into_iter().chain(services).chain(documents.iter().cloned()).collect();
    snapshot_with(settings, &all.join("\n---\n"))
}

fn plain(documents: &[String]) -> Snapshot {
    world(Settings::default(), "", documents)
}

/// An object that was created in this minute of one hour.
fn object(kind: &str, key: &str, minute: usize, spec: &str) -> String {
    let (namespace, name) = key.split_once('/').unwrap();
    format!(
        "{{kind: {kind}, metadata: {{namespace: {namespace}, name: {name}, \
         creationTimestamp: '2026-01-01T00:{minute:02}:00Z'}}, spec: {{{spec}}}}}"
    )
}

fn gateway(listeners: &str) -> String {
    let spec =
        format!("gatewayClassName: lex, allowedListeners: {{namespaces: {{from: Same}}}}, listeners: [{listeners}]");
    object("Gateway", "app/gw", 0, &spec)
}

fn open_gateway() -> String {
    gateway("{name: http, port: 80, protocol: HTTP}")
}

fn route(kind: &str, name: &str, minute: usize, spec: &str) -> String {
    object(kind, &format!("app/{name}"), minute, &format!("parentRefs: [{{name: gw}}], {spec}"))
}

fn shared_table(snapshot: &Snapshot) -> proxy::Table {
    let ranking = Ranking::proxied(&[PlaneId::Shared(Key::cluster("main"))], snapshot, |_| Guard::Denied);
    ranking.compile(None, &BTreeMap::new(), snapshot)
}

/// Why the route's first parent does not accept it, or else why its first bad reference is bad.
fn fault(snapshot: &Snapshot, name: &str) -> Option<Reason> {
    let route = snapshot.all_routes().find(|route| &*route.key.name == name).unwrap();
    let binding = Binding::of(route, snapshot);
    let attachment = &binding.attachments[0];
    binding
        .accepted(attachment)
        .err()
        .or(binding.reference_faults(attachment).first().cloned())
        .map(|fault| fault.reason)
}

fn get(table: &proxy::Table, url: &str) -> String {
    answer(table, "GET", url, &[])
}

/// The first label of the upstream that takes a request, or else the status, as the table's contract has it.
fn answer(table: &proxy::Table, method: &str, url: &str, headers: &[&str]) -> String {
    let url = url::Url::parse(url).unwrap();
    let name = host(url.host_str().unwrap());
    let scheme = if url.scheme() == "https" { Scheme::Https } else { Scheme::Http };
    let takes = |wanted: &proxy::Match| {
        wanted.path.pattern().is_none_or(|pattern| regex::Regex::new(&pattern).unwrap().is_match(url.path()))
            && wanted.method.as_ref().is_none_or(|wanted| wanted == method)
            && wanted.headers.iter().all(|(name, _)| headers.contains(&name.as_str()))
            && wanted.query.iter().all(|(name, value)| {
                url.query_pairs().any(|pair| pair.0 == *name && ValueMatch::Exact(pair.1.into()) == *value)
            })
            && wanted.scheme.is_none_or(|wanted| wanted == scheme)
            && wanted.port.is_none_or(|port| Some(port) == url.port_or_known_default())
            && wanted.except_ports.iter().all(|port| Some(*port) != url.port_or_known_default())
    };
    let patterns = [name.clone()].into_iter().chain(name.wildcards()).map(|name| Some(name.to_string())).chain([None]);
    for found in patterns.filter_map(|pattern| table.hosts.iter().find(|found| found.hostname == pattern)) {
        if let Some(entry) = found.entries.iter().find(|entry| takes(&entry.matches)) {
            return match table.rules[entry.rule]
                .backends
                .first()
                .map_or(BackendTarget::Status(500), |first| first.target)
            {
                BackendTarget::Upstream(index) => table.upstreams[index].host.split('.').next().unwrap().to_owned(),
                BackendTarget::Status(status) => status.to_string(),
            };
        }
        if found.isolated {
            break;
        }
    }
    "404".to_owned()
}
