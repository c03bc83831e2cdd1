//! Which listeners admit a route, under which hostnames, and whether their tunnel can serve it.

use std::collections::BTreeSet;

use crate::api::CloudflareTunnel;
use crate::finding::quoted;
use crate::model::annotations::TUNNEL_REF;
use crate::model::gateway::{Gateway, Listener};
use crate::model::route::{Parent, Route};
use crate::{Finding, Hostname, Key, Kind, Reference, Rule, Snapshot};

/// Why a route's `Accepted` or `ResolvedRefs` condition is false.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Reason {
    NoMatchingParent,
    NotAllowedByListeners,
    NoMatchingListenerHostname,
    NoTunnelRef,
    RefNotPermitted,
    UnsupportedValue,
    BackendNotFound,
    InvalidKind,
    UnsupportedProtocol,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoMatchingParent => "NoMatchingParent",
            Self::NotAllowedByListeners => "NotAllowedByListeners",
            Self::NoMatchingListenerHostname => "NoMatchingListenerHostname",
            Self::NoTunnelRef => "NoTunnelRef",
            Self::RefNotPermitted => "RefNotPermitted",
            Self::UnsupportedValue => "UnsupportedValue",
            Self::BackendNotFound => "BackendNotFound",
            Self::InvalidKind => "InvalidKind",
            Self::UnsupportedProtocol => "UnsupportedProtocol",
        }
    }

    pub(super) fn because(self, finding: Finding) -> Rejection {
        Rejection { reason: self, finding }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub reason: Reason,
    pub finding: Finding,
}

/// A route's standing with each of its parents that is ours.
pub struct Binding<'a> {
    pub route: &'a Route,
    pub attachments: Vec<Attachment<'a>>,
    pub(super) snapshot: &'a Snapshot,
}

pub struct Attachment<'a> {
    /// Position in `spec.parentRefs`.
    pub index: usize,
    pub parent: &'a Parent,
    pub gateway: &'a Gateway,
    pub listeners: Result<Admitted<'a>, Rejection>,
    /// The fault, if any, is in the Gateway and not in the route.
    pub tunnel: Result<(&'a Key, &'a CloudflareTunnel), Rejection>,
}

pub struct Admitted<'a> {
    pub listeners: Vec<&'a Listener>,
    /// Empty if neither the route nor a listener names any.
    pub hostnames: BTreeSet<Hostname>,
}

impl<'a> Binding<'a> {
    pub fn of(route: &'a Route, snapshot: &'a Snapshot) -> Self {
        let attachments = route.parents.iter().enumerate().filter_map(|(index, parent)| {
            let gateway = snapshot.gateway(parent.gateway.as_ref()?).filter(|gateway| snapshot.manages(gateway))?;
            let listeners = admit(route, index, parent, gateway, snapshot);
            Some(Attachment { index, parent, gateway, listeners, tunnel: tunnel_of(gateway, snapshot) })
        });
        Self { route, attachments: attachments.collect(), snapshot }
    }

    /// Whether some parent is, or may turn out to be, another controller's.
    pub fn has_other_parents(&self) -> bool {
        self.attachments.len() < self.route.parents.len()
    }

    /// The tunnels whose Gateways admit the route, even if they cannot serve it.
    pub fn tunnels(&self) -> BTreeSet<&'a Key> {
        self.attachments.iter().filter_map(Attachment::admitting_tunnel).collect()
    }

    /// The hostnames under which the Gateways of `tunnel` admit the route.
    pub fn hostnames_on(&self, tunnel: &Key) -> BTreeSet<&Hostname> {
        let on_tunnel = self.attachments.iter().filter(|attachment| attachment.admitting_tunnel() == Some(tunnel));
        on_tunnel.flat_map(|attachment| &attachment.listeners).flat_map(|admitted| &admitted.hostnames).collect()
    }

    /// Why the route's origin settings do not work on `tunnel`.
    pub fn origin_faults(&self, tunnel: Option<&CloudflareTunnel>) -> Vec<Finding> {
        self.route.origin.as_ref().map_or_else(Clone::clone, |origin| origin.faults_on(tunnel))
    }

    /// The verdict behind the `Accepted` condition for one parent.
    pub fn accepted<'b>(&self, attachment: &'b Attachment<'a>) -> Result<&'b Admitted<'a>, Rejection> {
        let (_, tunnel) = attachment.tunnel.clone()?;
        let admitted = attachment.listeners.as_ref().map_err(Clone::clone)?;
        let fault =
            self.route.unsupported.first().cloned().or_else(|| self.origin_faults(Some(tunnel)).into_iter().next());
        fault.map_or(Ok(admitted), |finding| Err(Reason::UnsupportedValue.because(finding)))
    }

    /// The hostnames that are accepted on `tunnel`, or on any tunnel. These are the ones that DNS may publish.
    pub fn accepted_hostnames(&self, tunnel: Option<&Key>) -> BTreeSet<&Hostname> {
        let relevant =
            self.attachments.iter().filter(|attachment| tunnel.is_none() || attachment.admitting_tunnel() == tunnel);
        relevant
            .filter_map(|attachment| self.accepted(attachment).ok())
            .flat_map(|admitted| &admitted.hostnames)
            .collect()
    }
}

impl<'a> Attachment<'a> {
    pub fn admitting_tunnel(&self) -> Option<&'a Key> {
        self.tunnel.as_ref().ok().filter(|_| self.listeners.is_ok()).map(|(key, _)| *key)
    }
}

/// The tunnel that a Gateway names and may use.
pub fn tunnel_of<'a>(
    gateway: &'a Gateway,
    snapshot: &'a Snapshot,
) -> Result<(&'a Key, &'a CloudflareTunnel), Rejection> {
    let named = gateway.tunnel.as_ref().map_err(|finding| Reason::NoTunnelRef.because(finding.clone()))?;
    let key = named.as_ref().ok_or_else(|| {
        Reason::NoTunnelRef.because(Finding::new(
            Rule::GatewayWithoutTunnel,
            TUNNEL_REF.field(),
            "it is missing, so the Gateway publishes nothing",
            "set it to the name or namespace/name of a CloudflareTunnel",
        ))
    })?;
    let reference = Reference::new(TUNNEL_REF.field(), (Kind::Gateway, &gateway.key), (Kind::Tunnel, key));
    reference.authorize(snapshot).map_err(|finding| Reason::RefNotPermitted.because(finding))?;
    let tunnel = snapshot.tunnel(key).ok_or_else(|| Reason::NoTunnelRef.because(reference.not_found()))?;
    Ok((key, tunnel))
}

fn admit<'a>(
    route: &Route,
    index: usize,
    parent: &Parent,
    gateway: &'a Gateway,
    snapshot: &Snapshot,
) -> Result<Admitted<'a>, Rejection> {
    let reject = |reason: Reason, problem: String, fix: &str| {
        let problem = format!("no listener of Gateway {} {problem}", gateway.key);
        Err(reason.because(Finding::new(Rule::RouteNotAttached, format!("spec.parentRefs[{index}]"), problem, fix)))
    };
    let (section, port) = (parent.reference.section_name.as_deref(), parent.reference.port);
    let mut listeners: Vec<&Listener> = gateway.listeners.iter().collect();

    listeners
        .retain(|listener| section.is_none_or(|name| name == listener.name) && port.is_none_or(|p| p == listener.port));
    if listeners.is_empty() {
        let wanted = section.map(|name| format!("the name {}", quoted(name))).into_iter();
        let wanted: Vec<String> = wanted.chain(port.map(|port| format!("port {port}"))).collect();
        let problem = if wanted.is_empty() { "exists".to_owned() } else { format!("has {}", wanted.join(" and ")) };
        return reject(Reason::NoMatchingParent, problem, "correct sectionName and port, or add the listener");
    }

    let namespace = &route.key.namespace;
    listeners.retain(|listener| {
        listener.takes_http_routes()
            && listener.namespaces.include(*namespace == gateway.key.namespace, || snapshot.namespace_labels(namespace))
    });
    if listeners.is_empty() {
        let problem = format!("admits HTTPRoutes from namespace {namespace}");
        return reject(Reason::NotAllowedByListeners, problem, "widen allowedRoutes on an HTTP or HTTPS listener");
    }

    let mut hostnames = BTreeSet::new();
    listeners.retain(|listener| {
        let common = common_hostnames(route, listener);
        common.map(|names| hostnames.extend(names.into_iter().cloned())).is_some()
    });
    if listeners.is_empty() {
        let names: Vec<&str> = route.hostnames.iter().map(Hostname::as_str).collect();
        let problem =
            format!("serves {}", if names.is_empty() { "a valid hostname".to_owned() } else { names.join(" or ") });
        return reject(Reason::NoMatchingListenerHostname, problem, "use a hostname that a listener covers");
    }
    Ok(Admitted { listeners, hostnames })
}

/// None if route and listener exclude each other; empty if neither names a host.
fn common_hostnames<'a>(route: &'a Route, listener: &'a Listener) -> Option<Vec<&'a Hostname>> {
    match listener.hostname.as_ref().ok()? {
        None => Some(route.hostnames.iter().collect()),
        Some(own) if route.hostnames.is_empty() => Some(vec![own]),
        Some(own) => {
            let common: Vec<&Hostname> = route.hostnames.iter().filter_map(|name| name.intersect(own)).collect();
            (!common.is_empty()).then_some(common)
        }
    }
}
