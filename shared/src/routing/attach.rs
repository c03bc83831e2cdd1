//! Which listeners admit a route, under which hostnames, and whether their plane can serve it.

use std::collections::BTreeSet;

use super::tenancy::Protector;
use super::{
    ListenerOwner, Plane, ProxyBackend, Reason, Rejection, catch_all, check_ownership, rule_backend, tcp, untaken,
};
use crate::api::{CloudflareTunnel, CloudflareTunnelSpec, TunnelProtocol};
use crate::finding::quoted;
use crate::model::annotations::TUNNEL_REF;
use crate::model::extra_args;
use crate::model::gateway::{Gateway, Listener};
use crate::model::object::by_seniority;
use crate::model::origin::Origin;
use crate::model::route::{Parent, Route};
use crate::proxy::Protocol;
use crate::snapshot::Mention;
use crate::{Finding, Hostname, Key, Kind, Reference, Rule, Snapshot};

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
    pub holder: ListenerOwner<'a>,
    pub listeners: Result<Admitted<'a>, Rejection>,
    /// The fault, if any, is in the Gateway and not in the route.
    pub plane: Result<Plane<'a>, Rejection>,
    pub(super) is_tcp: bool,
}

pub struct Admitted<'a> {
    pub listeners: Vec<&'a Listener>,
    /// Empty if neither the route nor a listener names any.
    pub hostnames: BTreeSet<Hostname>,
    /// Why further ones are left out: another namespace protects them, or an older TCPRoute has them.
    pub withheld: Vec<Finding>,
}

impl<'a> Binding<'a> {
    pub fn of(route: &'a Route, snapshot: &'a Snapshot) -> Self {
        let mut binding = Self::by_listeners(route, snapshot);
        for attachment in &mut binding.attachments {
            let tunnel = attachment.admitting_tunnel();
            let Ok(Admitted { hostnames, withheld, .. }) = &mut attachment.listeners else { continue };
            hostnames.retain(|hostname| {
                let protector = Protector::of(hostname, snapshot).filter(|_| !hostname.is_wildcard());
                let fault =
                    protector.and_then(|it| it.admit(route, hostname, &route.hostnames_field(), snapshot).err());
                let fault = fault.or_else(|| tcp::conflict(route, hostname, tunnel?, snapshot));
                fault.map(|fault| withheld.push(fault)).is_none()
            });
            if let Some(fault) = withheld.first().filter(|_| hostnames.is_empty()) {
                let is_conflict = fault.rule == Rule::RouteKindConflict;
                let reason = if is_conflict { Reason::Conflicted } else { Reason::HostnameNotPermitted };
                attachment.listeners = Err(reason.because(fault.clone()));
            }
        }
        binding
    }

    /// As the listeners alone would have it.
    pub(super) fn by_listeners(route: &'a Route, snapshot: &'a Snapshot) -> Self {
        let attachments = route.parents.iter().enumerate().filter_map(|(index, parent)| {
            let (kind, key) = parent.target.as_ref()?;
            let holder = ListenerOwner::of((*kind, key), snapshot)?;
            let (gateway, listeners) = (holder.gateway, admit(route, index, parent, holder, snapshot));
            let (plane, is_tcp) = (Plane::of(gateway, snapshot), route.protocol.is_tcp());
            Some(Attachment { index, parent, gateway, holder, listeners, plane, is_tcp })
        });
        Self { route, attachments: crate::snug(attachments), snapshot }
    }

    /// Whether some parent is, or may turn out to be, another controller's.
    pub(crate) fn has_other_parents(&self) -> bool {
        self.attachments.len() < self.route.parents.len()
    }

    /// The tunnels whose Gateways admit the route, even if they cannot serve it.
    pub fn tunnels(&self) -> BTreeSet<&'a Key> {
        self.attachments.iter().filter_map(Attachment::admitting_tunnel).collect()
    }

    /// The hostnames under which any Gateway with a plane admits the route.
    pub(crate) fn served_hostnames(&self) -> BTreeSet<&Hostname> {
        let on_planes = self.attachments.iter().filter(|attachment| attachment.plane.is_ok());
        on_planes.flat_map(|attachment| &attachment.listeners).flat_map(|admitted| &admitted.hostnames).collect()
    }

    /// The hostnames under which the Gateways of `tunnel` admit the route.
    pub fn hostnames_on(&self, tunnel: &Key) -> BTreeSet<&Hostname> {
        let on_tunnel = self.attachments.iter().filter(|attachment| attachment.admitting_tunnel() == Some(tunnel));
        on_tunnel.flat_map(|attachment| &attachment.listeners).flat_map(|admitted| &admitted.hostnames).collect()
    }

    /// Why the route's origin settings do not work on `tunnel`.
    pub fn origin_faults(&self, tunnel: Option<&CloudflareTunnel>) -> Vec<Finding> {
        match &self.route.options.origin {
            Ok(origin) => origin.faults_on(tunnel),
            Err(faults) if self.route.protocol.is_tcp() => faults.clone(),
            Err(faults) => [faults.clone(), Origin::lenient(&self.route.metadata).0.faults_on(tunnel)].concat(),
        }
    }

    /// The verdict behind the `Accepted` condition for one parent.
    pub fn accepted<'b>(&self, attachment: &'b Attachment<'a>) -> Result<&'b Admitted<'a>, Rejection> {
        let plane = attachment.plane.clone().map_err(|rejection| match rejection.reason {
            Reason::NoTunnelRef | Reason::RefNotPermitted => rejection,
            _ => Reason::ParentNotAccepted.because(attachment.blame_gateway(&rejection.finding)),
        })?;
        let admitted = attachment.listeners.as_ref().map_err(Clone::clone)?;
        let route = self.route;
        let fault = if !attachment.is_proxied(self.snapshot) {
            route.faults().next().cloned().or_else(|| route.proxy_features().into_iter().next())
        } else if route.rules.iter().enumerate().any(|(index, rule)| rule.usable && route.fits_proxy(index)) {
            route.hostname_faults.first().cloned()
        } else {
            route.faults_in_proxy().next().cloned()
        };
        if let Some(finding) =
            fault.or_else(|| self.excess()).or_else(|| self.origin_faults(plane.tunnel()).into_iter().next())
        {
            return Err(Reason::UnsupportedValue.because(finding));
        }
        if let Some(finding) = self.transport_fault(plane) {
            return Err(Reason::UnsupportedProtocol.because(finding));
        }
        self.rival(attachment).map_or(Ok(admitted), |finding| Err(Reason::Conflicted.because(finding)))
    }

    /// The faults behind the `ResolvedRefs` condition for one parent.
    pub fn reference_faults(&self, attachment: &Attachment<'a>) -> Vec<Rejection> {
        let (route, snapshot) = (self.route, self.snapshot);
        if !attachment.is_proxied(snapshot) {
            return route.rules.iter().enumerate().flat_map(|rule| rule_backend(route, rule, snapshot).1).collect();
        }
        let references = route.rules.iter().flat_map(|rule| rule.references());
        references.filter_map(|backend| ProxyBackend::of(route, backend, attachment.tunnel(), snapshot).err()).collect()
    }

    /// cloudflared drops response trailers over QUIC, and with them the status of every gRPC call.
    pub(crate) fn transport_fault(&self, plane: Plane<'_>) -> Option<Finding> {
        let protocol = plane.tunnel()?.spec.cloudflared.as_ref()?.protocol;
        (self.route.protocol.is_grpc() && protocol == TunnelProtocol::Quic).then(|| {
            let problem = format!("{} uses QUIC, over which cloudflared drops the trailers of gRPC", plane.id());
            Finding::new(Rule::GrpcOverQuic, "kind", problem, "set its spec.cloudflared.protocol to auto or http2")
                .dependent()
        })
    }

    /// The same loss, for gRPC that an HTTPRoute carries. Other HTTP/2 does not suffer, so this is only advice.
    pub(crate) fn lost_trailers(&self, attachment: &Attachment<'a>) -> Option<Finding> {
        let (route, tunnel) = (self.route, attachment.tunnel().filter(|_| !attachment.is_tcp)?);
        let backends = route.rules.iter().flat_map(|rule| &rule.backends);
        let mut reached = backends.flat_map(|backend| ProxyBackend::of(route, backend, Some(tunnel), self.snapshot));
        let mut carries_grpc = || reached.any(|reach| reach.upstream.protocol == Protocol::Http2);
        (!route.protocol.is_grpc() && may_use_quic(&tunnel.spec) && carries_grpc()).then(|| {
            let key = Key::of(&tunnel.metadata);
            let problem =
                format!("CloudflareTunnel {key} may use QUIC, over which cloudflared drops the trailers of gRPC");
            let fix = "if a backend serves gRPC, set the tunnel's spec.cloudflared.protocol to http2";
            Finding::new(Rule::GrpcTrailers, "spec.rules", problem, fix)
        })
    }

    /// An HTTPRoute and a GRPCRoute cannot share a hostname on one listener: the older one keeps it.
    pub(crate) fn rival(&self, attachment: &Attachment<'a>) -> Option<Finding> {
        let (route, snapshot, holder) = (self.route, self.snapshot, attachment.holder);
        let own = attachment.listeners.as_ref().ok().filter(|_| attachment.is_proxied(snapshot))?;
        let other_kinds = Kind::ROUTES.into_iter().filter(|kind| kind.route_protocol() != Some(route.protocol));
        let ways = snapshot.ways_to(holder.kind(), holder.key());
        let others = other_kinds.filter(|kind| *kind != Kind::TcpRoute).flat_map(|kind| {
            ways.iter().flat_map(move |(way, key)| snapshot.routes_about(&Mention::ParentOf(kind, (*way, key))))
        });
        let mut older = others.filter(|other| {
            other.protocol != route.protocol
                && by_seniority(&other.metadata, &route.metadata).then(other.kind.cmp(&route.kind)).is_lt()
        });
        older.find_map(|other| {
            let parents =
                other.parents.iter().filter(|parent| parent.target.as_ref().is_some_and(|it| ways.contains(it)));
            let mut admitted = parents.filter_map(|parent| admit(other, 0, parent, holder, snapshot).ok());
            let hostname = admitted.find_map(|theirs| {
                let mut common = own
                    .listeners
                    .iter()
                    .filter(|listener| theirs.listeners.iter().any(|other| other.name == listener.name));
                common.find_map(|listener| {
                    let (ours, theirs) = (common_hostnames(route, listener)?, common_hostnames(other, listener)?);
                    ours.iter().find_map(|name| theirs.iter().find_map(|other| name.intersect(other))).cloned()
                })
            })?;
            let problem = format!("the older {} {} serves {hostname} on the same listener", other.kind, other.key);
            let fix = "give gRPC a hostname of its own, or serve both with HTTPRoutes";
            Some(Finding::new(Rule::RouteKindConflict, attachment.parent.field(attachment.index), problem, fix))
        })
    }

    pub(crate) fn tunnels_accepting(&self, hostname: &Hostname) -> BTreeSet<&'a Key> {
        let accepts = |it: &&Attachment<'a>| self.accepted(it).is_ok_and(|it| it.hostnames.contains(hostname));
        self.attachments.iter().filter(accepts).filter_map(Attachment::admitting_tunnel).collect()
    }

    /// The hostnames that are accepted on `tunnel`, or on any tunnel. These are the ones that DNS may publish.
    pub(crate) fn accepted_hostnames(&self, tunnel: Option<&Key>) -> BTreeSet<&Hostname> {
        let is_relevant = |own: &Key| tunnel.is_none_or(|key| key == own);
        let relevant = self.attachments.iter().filter(|it| it.admitting_tunnel().is_some_and(is_relevant));
        relevant.flat_map(|attachment| self.accepted(attachment)).flat_map(|admitted| &admitted.hostnames).collect()
    }
}

impl<'a> Attachment<'a> {
    pub fn admitting_tunnel(&self) -> Option<&'a Key> {
        match (&self.plane, &self.listeners) {
            (Ok(Plane::Tunnel(key, _)), Ok(_)) => Some(key),
            _ => None,
        }
    }

    pub fn tunnel(&self) -> Option<&'a CloudflareTunnel> {
        self.plane.as_ref().ok()?.tunnel()
    }

    /// Whether the proxy serves the route. While the plane is unknown, the Gateway's class decides.
    pub fn is_proxied(&self, snapshot: &Snapshot) -> bool {
        let by_class = |_| snapshot.api_of(self.gateway) == Some(crate::ApiGroup::TunnelGateway);
        !self.is_tcp && self.plane.as_ref().map_or_else(by_class, |plane| plane.is_proxied())
    }

    /// A fault of the Gateway, as the route's author should read it.
    pub(crate) fn blame_gateway(&self, Finding { field, problem, .. }: &Finding) -> Finding {
        let problem = format!("Gateway {} has no tunnel to use ({field}: {problem})", self.gateway.key);
        Finding::new(Rule::RouteNotAttached, self.parent.field(self.index), problem, "repair the Gateway")
    }
}

/// Behind the proxy, `auto` means HTTP/2.
fn may_use_quic(tunnel: &CloudflareTunnelSpec) -> bool {
    let Some(cloudflared) = &tunnel.cloudflared else { return !tunnel.is_proxied() };
    match (extra_args::place(&cloudflared.extra_args, tunnel.is_proxied()).protocol, cloudflared.protocol) {
        (Some(overriding), _) => overriding != "http2",
        (None, TunnelProtocol::Auto) => !tunnel.is_proxied(),
        (None, protocol) => protocol == TunnelProtocol::Quic,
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

pub(super) fn admit<'a>(
    route: &Route,
    index: usize,
    parent: &Parent,
    holder: ListenerOwner<'a>,
    snapshot: &Snapshot,
) -> Result<Admitted<'a>, Rejection> {
    let reject = |reason: Reason, problem: String, fix: &str| {
        let problem = format!("no listener of {} {} {problem}", holder.kind(), holder.key());
        Err(reason.because(Finding::new(Rule::RouteNotAttached, parent.field(index), problem, fix)))
    };
    if let Err(fault) = holder.check_allowed(snapshot) {
        return reject(Reason::NoMatchingParent, format!("is in use, as {}", fault.problem), &fault.fix);
    }
    let (section, port) = (parent.reference.section_name.as_deref(), parent.reference.port);
    let mut listeners: Vec<&Listener> = holder.listeners().iter().collect();

    listeners.retain(|listener| parent.selects(listener));
    if listeners.is_empty() {
        let wanted = section.map(|name| format!("the name {}", quoted(name))).into_iter();
        let wanted: Vec<String> = wanted.chain(port.map(|port| format!("port {port}"))).collect();
        let problem = if wanted.is_empty() { "exists".to_owned() } else { format!("has {}", wanted.join(" and ")) };
        return reject(Reason::NoMatchingParent, problem, "correct sectionName and port, or add the listener");
    }

    let selected = if listeners.len() < holder.listeners().len() { "that the parentRef selects " } else { "" };
    listeners.retain(|listener| holder.admits(listener, route, snapshot));
    if listeners.is_empty() {
        let problem = format!("{selected}admits {} from namespace {}", route.kind.plural(), route.key.namespace);
        let fix = match route.protocol.is_tcp() {
            true => "give the Gateway of a CloudflareTunnel a TCP listener, or widen its allowedRoutes",
            false => "widen allowedRoutes on an HTTP or HTTPS listener",
        };
        return reject(Reason::NotAllowedByListeners, problem, fix);
    }

    check_ownership(route, snapshot).map_err(|finding| Reason::HostnameNotPermitted.because(finding))?;

    listeners.retain(|listener| holder.conflict(listener, snapshot).is_none());
    if listeners.is_empty() {
        let problem = "that admits the route is free of conflicts".to_owned();
        return reject(Reason::NoMatchingParent, problem, "give the listener a port or hostname of its own");
    }

    if route.hostnames.is_empty() && route.kind == Kind::Ingress {
        let is_its_own = |name: Hostname| catch_all::may_catch(route, &name, holder.gateway, snapshot);
        listeners.retain(|listener| listener.scope().is_some_and(is_its_own));
        if listeners.is_empty() {
            let names = format!("the names of Gateway {}", holder.key());
            return Err(Reason::HostnameNotPermitted.because(catch_all::refusal(route, &names)));
        }
    }

    let mut hostnames = BTreeSet::new();
    listeners.retain(|listener| {
        let common = common_hostnames(route, listener);
        common.map(|names| hostnames.extend(names.into_iter().cloned())).is_some()
    });
    if listeners.is_empty() {
        let (problem, fix) = untaken::cause(route, parent, holder, snapshot);
        let finding = Finding::new(Rule::RouteNotAttached, parent.field(index), problem, fix);
        return Err(Reason::NoMatchingListenerHostname.because(Finding { is_hostname_mismatch: true, ..finding }));
    }
    Ok(Admitted { listeners, hostnames, withheld: Vec::new() })
}

/// None if route and listener exclude each other; empty if neither names a host.
pub(super) fn common_hostnames<'a>(route: &'a Route, listener: &'a Listener) -> Option<Vec<&'a Hostname>> {
    match listener.hostname.as_ref().ok()? {
        None => Some(route.hostnames.iter().collect()),
        Some(own) if route.hostnames.is_empty() => Some(vec![own]),
        Some(own) => {
            let common: Vec<&Hostname> = route.hostnames.iter().filter_map(|name| route.narrow(name, own)).collect();
            (!common.is_empty()).then_some(common)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_http2_or_the_proxy_rules_quic_out() {
        for (spec, expected) in [
            ("", true),
            ("cloudflared: {protocol: auto}", true),
            ("cloudflared: {protocol: http2}", false),
            ("cloudflared: {extraArgs: [--protocol, http2]}", false),
            ("cloudflared: {protocol: http2, extraArgs: [--protocol=quic]}", true),
            ("proxy: {}", false),
            ("proxy: {}, cloudflared: {protocol: auto}", false),
            ("proxy: {}, cloudflared: {protocol: quic}", true),
        ] {
            let tunnel = format!("{{tunnel: {{name: t}}, cloudflare: {{secretRef: {{name: s}}}}, {spec}}}");
            assert_eq!(may_use_quic(&serde_saphyr::from_str(&tunnel).unwrap()), expected, "{spec}");
        }
    }
}
