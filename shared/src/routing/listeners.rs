//! Which ListenerSets join a Gateway, which of the merged listeners are in conflict, and which certificates they may use.

use super::{Reason, Rejection};
use crate::finding::quoted;
use crate::model::gateway::{Gateway, Listener, ListenerSet};
use crate::model::listener::Conflict;
use crate::model::object::by_seniority;
use crate::model::route::Route;
use crate::{ApiGroup, Finding, Key, Kind, Reference, Rule, Snapshot};

/// What holds listeners: a Gateway, or a ListenerSet that names it.
#[derive(Clone, Copy, Debug)]
pub struct ListenerOwner<'a> {
    pub gateway: &'a Gateway,
    pub set: Option<&'a ListenerSet>,
}

impl<'a> ListenerOwner<'a> {
    /// None unless the parent exists and leads to a Gateway of ours.
    pub fn of((kind, key): (Kind, &Key), snapshot: &'a Snapshot) -> Option<Self> {
        let gateway = snapshot.gateway_behind((kind, key)).filter(|gateway| snapshot.manages(gateway))?;
        Some(Self { gateway, set: snapshot.listener_set(key).filter(|_| kind == Kind::ListenerSet).map(|set| &**set) })
    }

    /// The Gateway, and every ListenerSet that it allows.
    pub fn all(gateway: &'a Gateway, snapshot: &'a Snapshot) -> impl Iterator<Item = Self> {
        let sets = snapshot.sets_naming(&gateway.key).map(|set| Some(&**set));
        let holders = std::iter::once(None).chain(sets).map(move |set| Self { gateway, set });
        holders.filter(|holder| holder.check_allowed(snapshot).is_ok())
    }

    pub fn kind(self) -> Kind {
        if self.set.is_some() { Kind::ListenerSet } else { Kind::Gateway }
    }

    pub fn key(self) -> &'a Key {
        self.set.map_or(&self.gateway.key, |set| &set.key)
    }

    pub fn listeners(self) -> &'a [Listener] {
        self.set.map_or(&self.gateway.listeners, |set| &set.listeners)
    }

    /// Whether the listener's `allowedRoutes` take the route's kind and namespace.
    pub(super) fn admits(self, listener: &Listener, route: &Route, snapshot: &Snapshot) -> bool {
        let namespace = &route.key.namespace;
        listener.takes(route.kind)
            && self.serves(listener, snapshot)
            && listener.namespaces.include(*namespace == self.key().namespace, || snapshot.namespace_labels(namespace))
    }

    /// Whether the listener's protocol is served. Only a CloudflareTunnel's document has rules for TCP.
    pub fn serves(self, listener: &Listener, snapshot: &Snapshot) -> bool {
        listener.speaks_http() || (listener.speaks_tcp() && snapshot.api_of(self.gateway) == Some(ApiGroup::Cfgate))
    }

    pub fn check_allowed(self, snapshot: &Snapshot) -> Result<(), Finding> {
        let (gateway, namespace) = (&self.gateway.key, &self.key().namespace);
        let labels = || snapshot.namespace_labels(namespace);
        if self.set.is_none() || self.gateway.listener_sets.include(*namespace == gateway.namespace, labels) {
            return Ok(());
        }
        let problem = format!("Gateway {gateway} does not allow ListenerSets from namespace {namespace}");
        Err(Finding::new(
            Rule::ListenerSetNotAllowed,
            "spec.parentRef",
            problem,
            "widen the Gateway's allowedListeners",
        ))
    }

    /// A listener yields to those of the Gateway and of older ListenerSets. Within one holder neither wins.
    pub fn conflict(self, listener: &Listener, snapshot: &Snapshot) -> Option<Conflict> {
        // A ListenerSet's listener must yield the TCP port of an HTTP one, even if we would not serve it anyway.
        if !listener.speaks_http() && (self.set.is_none() || listener.protocol == "UDP") {
            return None;
        }
        let siblings = self.listeners().iter().filter(|other| !std::ptr::eq(*other, listener));
        let mut among_siblings = siblings.filter_map(|other| listener.conflict_with(other));
        let Some(own) = self.set else { return among_siblings.next() };

        let order = |a: Option<&ListenerSet>, b: Option<&ListenerSet>| match (a, b) {
            (Some(a), Some(b)) => by_seniority(&a.metadata, &b.metadata),
            _ => a.is_some().cmp(&b.is_some()),
        };
        let seniors = ListenerOwner::all(self.gateway, snapshot)
            .filter(|other| other.set.is_none_or(|set| set.key != own.key) && order(other.set, self.set).is_lt());
        let on_port: Vec<_> = seniors
            .flat_map(|holder| holder.listeners().iter().map(move |other| (holder.set, other)))
            .filter(|(_, other)| other.speaks_http() && other.port == listener.port)
            .collect();
        // The first listener on a port decides its protocol, so one that lost there takes nothing from later ones.
        match on_port.iter().min_by(|(a, _), (b, _)| order(*a, *b)) {
            None => among_siblings.next(),
            Some((_, first)) if first.protocol != listener.protocol => Some(Conflict::Protocol),
            Some(_) => {
                let among_seniors = on_port.iter().filter_map(|(_, other)| listener.conflict_with(other));
                among_seniors.chain(among_siblings).find(|conflict| *conflict == Conflict::Hostname)
            }
        }
    }

    /// The Secrets that a listener names and may use. Whether they hold a certificate is for the operator to find.
    pub fn certificates(self, listener: &Listener, snapshot: &Snapshot) -> Result<Vec<Key>, Rejection> {
        let secret = |named| {
            secret((self.kind(), self.key()), named, "tls.certificateRefs", Reason::InvalidCertificateRef, snapshot)
        };
        listener.certificates.iter().map(secret).collect()
    }
}

/// The Secret with the certificate that a Gateway presents to backends, if it names one.
pub fn client_certificate(gateway: &Gateway, snapshot: &Snapshot) -> Option<Result<Key, Rejection>> {
    let (field, invalid) = ("spec.tls.backend.clientCertificateRef", Reason::InvalidClientCertificateRef);
    Some(secret((Kind::Gateway, &gateway.key), gateway.client_certificate.as_ref()?, field, invalid, snapshot))
}

fn secret(
    owner: (Kind, &Key),
    named: &Result<Key, String>,
    field: &str,
    invalid: Reason,
    snapshot: &Snapshot,
) -> Result<Key, Rejection> {
    let key = named.as_ref().map_err(|kind| {
        let problem = format!("certificates are not read from the kind {}", quoted(kind));
        invalid.because(Finding::new(Rule::BackendTls, field, problem, "name a Secret, and leave group empty"))
    })?;
    let authorized = Reference::new(field, owner, (Kind::Secret, key)).authorize(snapshot);
    authorized
        .map_err(|finding| if finding.grant.is_some() { Reason::RefNotPermitted } else { invalid }.because(finding))?;
    Ok(key.clone())
}
