//! IngressClasses, and the conversion of an Ingress into a route.
//!
//! Each path becomes a rule that is tied to its host. Decoding never fails, since most Ingresses of a cluster may be
//! another controller's, and those are not ours to complain of.

use k8s_openapi::api::networking::v1::{HTTPIngressPath, IngressBackend, IngressSpec};
use std::sync::Arc;

use kube::api::ObjectMeta;
use serde_json::Value;

use super::annotations::HOSTNAME;
use super::matching::{Match, Tier};
use super::nginx;
use super::object::section;
use super::route::{BackendRef, HostScope, Parent, ParentRef, Route, RouteRule, parse_hostname};
use crate::finding::{OrReport, quoted};
use crate::{Finding, Hostname, Key, Kind, Rule};

pub(crate) const CLASS_FIELD: &str = "spec.ingressClassName";
pub(crate) const PARAMETERS: &str = "spec.parameters";
const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";
const DEFAULT_CLASS_ANNOTATION: &str = "ingressclass.kubernetes.io/is-default-class";
// No schema bounds an Ingress. With these, one costs about as much as the largest HTTPRoute.
const MOST_HOSTS: usize = 256;
const MOST_MATCHES: usize = 2048;

#[derive(Debug)]
pub struct IngressClass {
    pub metadata: ObjectMeta,
    pub controller: String,
    pub is_default: bool,
    /// Where its Ingresses attach, if the class is ours.
    pub gateway: Result<Key, Finding>,
}

impl IngressClass {
    /// What an Ingress that names no class has for a parent. It stands for the default class.
    pub fn unnamed() -> Key {
        Key::default()
    }

    pub(super) fn new(metadata: ObjectMeta, body: &Value) -> Self {
        let text = |field: &str| body.pointer(field).and_then(Value::as_str).unwrap_or_default();
        let [group, kind, scope, namespace, name] =
            ["apiGroup", "kind", "scope", "namespace", "name"].map(|field| text(&format!("/spec/parameters/{field}")));
        let problem = match Kind::Gateway.expect(group, kind) {
            _ if kind.is_empty() || name.is_empty() => Some("it names no Gateway".to_owned()),
            Err(other) => Some(format!("it names the kind {}, and no Gateway of Gateway API", quoted(&other))),
            Ok(()) if scope != "Namespace" || namespace.is_empty() => Some("it names no namespace".to_owned()),
            Ok(()) => None,
        };
        let fix = "set it to {apiGroup: gateway.networking.k8s.io, kind: Gateway, scope: Namespace, \
                   namespace: NAMESPACE, name: NAME}";
        let fault = problem.map(|problem| Finding::new(Rule::IngressClass, PARAMETERS, problem, fix));
        Self {
            controller: text("/spec/controller").to_owned(),
            is_default: annotation(&metadata, DEFAULT_CLASS_ANNOTATION) == Some("true"),
            gateway: fault.map_or_else(|| Ok(Key::new(namespace, name)), Err),
            metadata,
        }
    }
}

pub(super) fn route(metadata: ObjectMeta, body: &Value, has_our_status: bool) -> Route {
    let mut route = Route::bare(Kind::Ingress, metadata, body.get("status").unwrap_or(&Value::Null));
    route.has_our_status = has_our_status;
    route.parents = vec![parent(&route.metadata, body)];
    route.remarks = nginx::findings(&route.metadata);
    // Like a misspelt login, a restriction that we cannot enforce closes the route.
    if let Some(restriction) = route.remarks.iter().find(|finding| finding.refuses()) {
        Arc::make_mut(&mut route.options).access_required = Some(Err(restriction.clone()));
        route.login = None;
    }
    let converted = section::<Option<IngressSpec>>(body, "spec")
        .map_err(|error| Finding::new(Rule::RouteValue, error.field, error.problem, "correct it"))
        .and_then(|spec| convert(&mut route, &spec.unwrap_or_default()));
    match converted {
        Ok(()) => route,
        Err(fault) => route.without_rules(fault),
    }
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// The field wins over the annotation, as in ingress-nginx, so that the two never both serve an Ingress.
fn parent(metadata: &ObjectMeta, body: &Value) -> Parent {
    let field = body.pointer("/spec/ingressClassName").and_then(Value::as_str).filter(|name| !name.is_empty());
    let class = field.or(annotation(metadata, CLASS_ANNOTATION)).map_or_else(IngressClass::unnamed, Key::cluster);
    let reference = ParentRef {
        group: Kind::IngressClass.group().into(),
        kind: Kind::IngressClass.name().into(),
        namespace: None,
        name: class.name.clone(),
        section_name: None,
        port: None,
    };
    Parent { reference, target: Some((Kind::IngressClass, class)) }
}

/// Gives `route` its hostnames and, unless they are too many, its rules.
fn convert(route: &mut Route, spec: &IngressSpec) -> Result<(), Finding> {
    let is_renamed = HOSTNAME.get(&route.metadata).is_some();
    let mut paths = Vec::new();
    for (index, rule) in spec.rules.iter().flatten().enumerate() {
        let scope = match rule.host.as_deref().filter(|host| !host.is_empty()) {
            None => HostScope::CatchAll,
            Some(_) if is_renamed => HostScope::All,
            Some(host) => {
                let parsed = parse_hostname(host, || format!("spec.rules[{index}].host"));
                let Some(hostname) = parsed.or_report(&mut route.hostname_faults) else { continue };
                route.hostnames.push(hostname.clone());
                HostScope::Host(hostname)
            }
        };
        let own = rule.http.iter().flat_map(|http| &http.paths).enumerate();
        paths.extend(own.map(|(position, path)| ((index, position), scope.clone(), path)));
    }
    route.hostnames.sort();
    route.hostnames.dedup();
    route.hostnames.shrink_to_fit();

    let hosts = route.hostnames.len().max(1);
    let of_paths = paths.iter().map(|(_, scope, _)| if matches!(scope, HostScope::Host(_)) { 1 } else { hosts });
    let matches: usize = of_paths.chain(spec.default_backend.iter().map(|_| hosts)).sum();
    if hosts > MOST_HOSTS || matches > MOST_MATCHES {
        let problem = format!(
            "it has {hosts} hosts and {matches} pairs of host and path, and the limits are {MOST_HOSTS} and {MOST_MATCHES}"
        );
        return Err(Finding::new(Rule::TooLarge, "spec.rules", problem, "split it into several objects").about("rules"));
    }

    // Where a listener narrows a wildcard to a host that has rules of its own, those win the tie.
    paths.sort_by_key(|(_, scope, _)| matches!(scope, HostScope::Host(hostname) if Hostname::is_wildcard(hostname)));
    route.rules.reserve_exact(paths.len() + usize::from(spec.default_backend.is_some()));
    for ((index, position), scope, path) in paths {
        let field = format!("spec.rules[{index}].http.paths[{position}]");
        let advice = pattern_advice(&field, path);
        let mut rule = path_rule(&route.key, field, scope, path);
        // The denial of a closed Ingress has to cover whatever the pattern was meant to match.
        if advice.is_some() && matches!(route.options.access_required, Some(Err(_))) {
            rule.matches = vec![Match::CLOSURE];
        }
        route.remarks.extend(advice);
        route.rules.push(rule);
    }
    if let Some(backend) = &spec.default_backend {
        let field = "spec.defaultBackend";
        let backend = backend_ref(&route.key, field.to_owned(), backend);
        let matched = Match::of_path(field, "PathPrefix", "/", Tier::Default, &mut Vec::new());
        route.rules.push(rule(field.to_owned(), HostScope::CatchAll, matched, backend, Vec::new()));
    }
    Ok(())
}

fn path_rule(route: &Key, field: String, scope: HostScope, path: &HTTPIngressPath) -> RouteRule {
    let tier = if scope == HostScope::CatchAll { Tier::AnyHost } else { Tier::Own };
    let written = path.path.as_deref().filter(|text| !text.is_empty()).unwrap_or("/");
    let mut faults = Vec::new();
    let matched = match path.path_type.as_str() {
        "Exact" => Match::of_path(&field, "Exact", written, tier, &mut faults),
        "Prefix" | "ImplementationSpecific" => Match::of_path(&field, "PathPrefix", written, tier, &mut faults),
        other => {
            let (problem, fix) = (format!("{} is no type of path", quoted(other)), "set it to Prefix or Exact");
            faults.push(Finding::new(Rule::RoutePath, format!("{field}.pathType"), problem, fix));
            Match::EVERYTHING
        }
    };
    let backend = backend_ref(route, format!("{field}.backend"), &path.backend);
    rule(field, scope, matched, backend, faults)
}

fn rule(field: String, scope: HostScope, matched: Match, backend: BackendRef, faults: Vec<Finding>) -> RouteRule {
    RouteRule {
        field: Some(field.into()),
        scope,
        matches: vec![matched],
        backends: vec![backend],
        matchable: faults.is_empty(),
        usable: faults.is_empty(),
        faults,
        ..RouteRule::default()
    }
}

fn backend_ref(route: &Key, field: String, backend: &IngressBackend) -> BackendRef {
    let port = backend.service.as_ref().and_then(|service| service.port.as_ref());
    let target = match (&backend.service, &backend.resource) {
        (Some(service), _) => Ok((Kind::Service, route.resolve(None, &service.name))),
        (None, resource) => Err(resource.as_ref().map(|resource| resource.kind.clone()).unwrap_or_default()),
    };
    BackendRef {
        field,
        target,
        port: port.and_then(|port| port.number).map(i64::from),
        port_name: port.and_then(|port| port.name.as_deref()).filter(|name| !name.is_empty()).map(Box::from),
        weight: 1,
        filters: Vec::new(),
    }
}

/// Other controllers read such a path as a regular expression or a glob.
fn pattern_advice(field: &str, path: &HTTPIngressPath) -> Option<Finding> {
    let written = path.path.as_deref().filter(|text| text.contains(['*', '(', '[', '|', '^', '$', '\\']))?;
    let problem = format!("{} looks like a pattern, and is matched letter by letter", quoted(written));
    let fix = "write a plain prefix such as /api, or use an HTTPRoute with a RegularExpression path";
    Some(Finding::new(Rule::IngressPathPattern, format!("{field}.path"), problem, fix))
}
