//! The status of the listeners of a Gateway or a ListenerSet.

use std::collections::{BTreeSet, HashMap};

use flaregate_shared::model::gateway::{AllowedNamespaces, Listener};
use flaregate_shared::routing::plane::route_kinds;
use flaregate_shared::routing::{Binding, ListenerOwner, Plane, Reason};
use flaregate_shared::snapshot::Mention;
use flaregate_shared::{ApiGroup, Key, Kind, Snapshot};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::facts::{Facts, checks_certificates};
use super::{ACCEPTED, PROGRAMMED, RESOLVED_REFS, items, merged_conditions};
use crate::control::conditions::Verdict;

pub(super) const CONFLICTED: &str = "Conflicted";
pub(super) const PERMISSIVE_HOSTNAME: &str = "cf.k8s.lex.la/PermissiveHostname";

/// The listeners of one Gateway or ListenerSet.
#[derive(Clone, Copy)]
pub(super) struct Listeners<'a> {
    pub holder: ListenerOwner<'a>,
    pub facts: &'a Facts,
    pub snapshot: &'a Snapshot,
}

impl Listeners<'_> {
    /// The names of those that are not served. A ListenerSet's also need their certificates.
    pub fn invalid(&self) -> Vec<&str> {
        let lacks_certificate = |listener| self.holder.set.is_some() && self.certificate_fault(listener).is_some();
        let invalid = self
            .holder
            .listeners()
            .iter()
            .filter(|listener| self.fault(listener).is_some() || lacks_certificate(listener));
        invalid.map(|listener| listener.name.as_str()).collect()
    }

    /// `programmed` is their holder's condition.
    pub fn statuses(
        &self,
        stored: &Value,
        programmed: &Verdict,
        generation: Option<i64>,
        now: Timestamp,
    ) -> Vec<Value> {
        let attached = self.attached_routes();
        let served = self.served_kinds();
        let statuses = self.holder.listeners().iter().map(|listener| {
            let stored =
                items(stored, "listeners").find(|stored| stored.get("name").is_some_and(|name| *name == listener.name));
            let kinds = served
                .iter()
                .filter(|kind| listener.takes(**kind) && (**kind != Kind::Ingress || listener.lists(**kind)))
                .map(|kind| json!({"group": kind.group(), "kind": kind.name()}));
            let verdicts = self.verdicts(listener, programmed);
            json!({
                "name": listener.name,
                "supportedKinds": Vec::from_iter(kinds),
                "attachedRoutes": attached.get(listener.name.as_str()).unwrap_or(&0),
                "conditions": merged_conditions(stored.unwrap_or(&Value::Null), verdicts, generation, now),
            })
        });
        statuses.collect()
    }

    fn takes_parameters(&self) -> bool {
        self.snapshot.api_of(self.holder.gateway) == Some(ApiGroup::TunnelGateway)
    }

    fn served_kinds(&self) -> Vec<Kind> {
        let plane = Plane::of(self.holder.gateway, self.snapshot);
        let kinds = route_kinds(plane.map_or(self.takes_parameters(), Plane::is_proxied)).iter().copied();
        kinds.filter(|kind| *kind != Kind::TcpRoute || !self.takes_parameters()).collect()
    }

    fn fault(&self, listener: &Listener) -> Option<Verdict> {
        if let Some(conflict) = self.holder.conflict(listener, self.snapshot) {
            return Some(Verdict::fails(
                ACCEPTED,
                conflict.as_str(),
                "another listener of the Gateway takes the same requests",
            ));
        }
        if !self.holder.serves(listener, self.snapshot) {
            let message = "a tunnel serves HTTP and HTTPS, and that of a CloudflareTunnel also TCP";
            return Some(Verdict::fails(ACCEPTED, "UnsupportedProtocol", message));
        }
        listener.hostname.as_ref().err().map(|fault| Verdict::fails(ACCEPTED, "UnsupportedValue", fault.to_string()))
    }

    fn certificate_fault(&self, listener: &Listener) -> Option<Verdict> {
        if listener.certificates.is_empty() || !checks_certificates(self.holder, self.snapshot) {
            return None;
        }
        match self.holder.certificates(listener, self.snapshot) {
            Ok(secrets) => {
                secrets.iter().find_map(|secret| self.facts.check_certificate(secret, Reason::InvalidCertificateRef))
            }
            Err(fault) => Some(Verdict::fails(RESOLVED_REFS, fault.reason.as_str(), fault.finding.to_string())),
        }
    }

    fn verdicts(&self, listener: &Listener, holder_programmed: &Verdict) -> Vec<Verdict> {
        let conflict = self.holder.conflict(listener, self.snapshot);
        let accepted = self.fault(listener).unwrap_or_else(|| Verdict::holds(ACCEPTED, ACCEPTED));
        let certificate = self.certificate_fault(listener);
        let programmed = match &certificate {
            _ if conflict.is_some() => Verdict { name: PROGRAMMED, ..accepted.clone() },
            _ if !accepted.holds => Verdict::fails(PROGRAMMED, "Invalid", &accepted.message),
            Some(fault) => Verdict::fails(
                PROGRAMMED,
                "Invalid",
                format!("{}. Cloudflare's own certificate serves its routes meanwhile", fault.message),
            ),
            None if holder_programmed.holds => Verdict::holds(PROGRAMMED, PROGRAMMED),
            None => Verdict::fails(PROGRAMMED, "Pending", &holder_programmed.message),
        };
        let resolved = match listener.unsupported_kinds(&self.served_kinds()).as_slice() {
            [] => certificate.unwrap_or_else(|| Verdict::holds(RESOLVED_REFS, RESOLVED_REFS)),
            kinds => Verdict::fails(
                RESOLVED_REFS,
                "InvalidRouteKinds",
                format!("this Gateway does not serve {}", kinds.join(", ")),
            ),
        };
        let conflicted = match conflict {
            Some(conflict) => Some(Verdict::holds(CONFLICTED, conflict.as_str()).saying(&accepted.message)),
            None => self.takes_parameters().then(|| Verdict::fails(CONFLICTED, "NoConflicts", "")),
        };
        let is_open = listener.hostname == Ok(None) && matches!(listener.namespaces, AllowedNamespaces::All);
        let permissive = (is_open && self.takes_parameters() && !self.snapshot.settings().hostname_ownership_enforce)
            .then(|| {
                Verdict::holds(PERMISSIVE_HOSTNAME, "UnpinnedHostnameAllowsAllNamespaces")
                    .saying("any namespace can publish any hostname here")
            });
        [accepted, programmed, resolved].into_iter().chain(conflicted).chain(permissive).collect()
    }

    /// How many accepted routes each listener has. A route counts once, however many of its parentRefs lead there.
    fn attached_routes(&self) -> HashMap<&str, usize> {
        let own = (self.holder.kind(), self.holder.key());
        let mut counts = HashMap::new();
        let ways = self.snapshot.ways_to(own.0, own.1);
        for route in ways.iter().flat_map(|(kind, key)| self.snapshot.routes_about(&Mention::Object(*kind, key))) {
            let binding = Binding::of(route, self.snapshot);
            let here = binding
                .attachments
                .iter()
                .filter(|attachment| (attachment.holder.kind(), attachment.holder.key()) == own);
            let admitted = here.filter_map(|attachment| binding.accepted(attachment).ok());
            let names: BTreeSet<&str> =
                admitted.flat_map(|admitted| &admitted.listeners).map(|listener| listener.name.as_str()).collect();
            names.into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
        }
        counts
    }
}

impl Facts {
    /// The false `ResolvedRefs` for a Secret that holds no certificate.
    pub(super) fn check_certificate(&self, secret: &Key, reason: Reason) -> Option<Verdict> {
        let message = || format!("Secret {secret} is missing, or lacks PEM at tls.crt and tls.key");
        self.bad_certificates.contains(secret).then(|| Verdict::fails(RESOLVED_REFS, reason.as_str(), message()))
    }
}
