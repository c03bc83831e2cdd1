//! A tunnel's ingress document as Cloudflare stores it, and the limits on its size.

use serde::Serialize;

use super::{Action, Binding, Entry, Fallback, Guard, Load, public_paths};
use crate::api::CloudflareTunnelSpec;
use crate::model::origin::{JwtCheck, OriginRequest};
use crate::model::path::PathMatch;
use crate::model::re2;
use crate::model::route::Route;
use crate::proxy::{ACCESS_PORT, TRAFFIC_PORT};
use crate::{Hostname, Key, Snapshot, json_length};

pub const UNAVAILABLE: &str = "http_status:503";
const NO_BACKEND: &str = "http_status:500";
/// The most that a JWT check adds to a rule, with the longest team name.
const JWT_CHECK_BYTES: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    pub ingress: Vec<IngressRule>,
    #[serde(skip_serializing_if = "OriginRequest::is_empty")]
    pub origin_request: OriginRequest,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IngressRule {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    pub service: String,
    #[serde(skip_serializing_if = "OriginRequest::is_empty")]
    pub origin_request: OriginRequest,
}

impl Document {
    /// The document of a tunnel without routes.
    pub fn empty(tunnel: &CloudflareTunnelSpec) -> Self {
        let fallback = Fallback::usable(tunnel);
        Self {
            ingress: vec![IngressRule::catch_all(fallback.map_or(UNAVAILABLE, |fallback| fallback.service))],
            origin_request: OriginRequest::defaults_of(tunnel),
        }
    }

    /// The document of a tunnel whose connectors have the proxy beside them.
    pub fn proxied<'a>(access_hosts: impl IntoIterator<Item = (&'a Hostname, &'a Guard)>) -> Self {
        let rules = access_hosts.into_iter().flat_map(|(hostname, guard)| {
            let rule = |service: &str, path: Option<String>, access: Option<JwtCheck>| {
                let origin_request = OriginRequest { access, ..OriginRequest::default() };
                IngressRule { hostname: Some(hostname.to_string()), path, service: service.to_owned(), origin_request }
            };
            let Guard::Protected(gate) = guard else { return vec![rule(UNAVAILABLE, None, None)] };
            let (proxy, mut rules) = (proxy_service(ACCESS_PORT), Vec::new());
            rules.extend(public_paths::dot_segment_rule(hostname, &gate.public_paths));
            let open = public_paths::within(&PathMatch::ANY, &gate.public_paths).collect::<Vec<_>>();
            rules.extend(open.iter().map(|path| rule(&proxy, path.pattern(), None)));
            rules.push(rule(&proxy, None, gate.jwt_check.clone()));
            rules
        });
        let rest = IngressRule::catch_all(&proxy_service(TRAFFIC_PORT));
        Self { ingress: rules.chain([rest]).collect(), ..Self::default() }
    }

    /// What replaces a document that stays over a limit. Keeping the old one would keep access that was withdrawn.
    pub fn overloaded() -> Self {
        Self { ingress: vec![IngressRule::catch_all(UNAVAILABLE)], ..Self::default() }
    }

    pub fn load(&self) -> Load {
        let expressions = self.ingress.iter().map(IngressRule::expression_bytes).sum();
        Load { rules: self.ingress.len(), bytes: json_length(self), expressions }
    }
}

impl IngressRule {
    fn catch_all(service: &str) -> Self {
        Self { service: service.to_owned(), ..Self::default() }
    }

    pub fn forwards(&self) -> bool {
        !self.service.starts_with("http_status:")
    }

    fn expression_bytes(&self) -> usize {
        self.path.as_deref().map_or(0, re2::bytes_in_go)
    }

    pub(super) fn new(entry: &Entry<'_>, jwt_check: Option<JwtCheck>) -> Self {
        let (service, origin_request) = match (&entry.action, &entry.route.options.origin) {
            (Action::Forward(backend), Ok(origin)) => (
                format!("{}://{}", origin.scheme(), backend.address),
                OriginRequest { access: jwt_check, ..origin.request.clone() },
            ),
            (Action::NoBackend, _) => (NO_BACKEND.to_owned(), OriginRequest::default()),
            _ => (UNAVAILABLE.to_owned(), OriginRequest::default()),
        };
        Self { hostname: Some(entry.hostname.to_string()), path: entry.path.pattern(), service, origin_request }
    }
}

impl Load {
    /// What these entries add to a document once their protection is in place.
    pub fn of(entries: &[Entry<'_>]) -> Self {
        let mut opened = std::collections::BTreeSet::new();
        let loads = entries.iter().map(|entry| {
            let rule = IngressRule::new(entry, None);
            let jwt_check = if entry.route.options.access_required.is_some() { JWT_CHECK_BYTES } else { 0 };
            let bytes = json_length(&rule) + ",".len() + jwt_check;
            let public = entry.route.login.as_ref().and_then(|login| login.public_paths.as_deref().ok());
            let copies = public_paths::within(entry.path, public.unwrap_or_default()).count();
            // The rule against dot segments is the hostname's, and is counted with its first entry.
            let rules =
                1 + copies + usize::from(public.is_some_and(|it| !it.is_empty()) && opened.insert(&entry.hostname));
            Self { rules, bytes: bytes * rules, expressions: entry.matched.bytes_in_go }
        });
        loads.fold(Self::default(), Self::plus)
    }

    /// What all routes together put into a tunnel's document.
    pub fn on(tunnel: &Key, snapshot: &Snapshot) -> Self {
        snapshot.usage(tunnel, |route| Self::of_route(route, tunnel, snapshot), |usage| usage.total)
    }

    /// The same for each namespace but one.
    pub(crate) fn of_others(namespace: &str, tunnel: &Key, snapshot: &Snapshot) -> Vec<Self> {
        snapshot.usage(
            tunnel,
            |route| Self::of_route(route, tunnel, snapshot),
            |usage| {
                usage.by_namespace.iter().filter(|(name, _)| ***name != *namespace).map(|(_, load)| *load).collect()
            },
        )
    }

    pub(crate) fn of_route(route: &Route, tunnel: &Key, snapshot: &Snapshot) -> Self {
        Self::of(&Binding::of(route, snapshot).entries(tunnel))
    }
}

fn proxy_service(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}
