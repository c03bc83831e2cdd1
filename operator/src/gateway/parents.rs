//! The status of a Gateway and of a ListenerSet.

use std::collections::BTreeSet;
use std::time::Duration;

use flaregate_shared::api::{CloudflareTunnel, GatewayClassConfig};
use flaregate_shared::model::gateway::{Gateway, ListenerSet, TUNNEL_CONFIRMED, hold_reason, tunnel_domain};
use flaregate_shared::routing::plane::has_foreign_plane;
use flaregate_shared::routing::{Binding, ListenerOwner, Plane, Reason, client_certificate, former_tunnels};
use flaregate_shared::{ApiGroup, Key, Rule, Snapshot};
use jiff::Timestamp;
use serde_json::json;

use super::facts::{Facts, checks_certificates};
use super::listeners::Listeners;
use super::{ACCEPTED, PROGRAMMED, RESOLVED_REFS, StatusUpdate, changed, merged_conditions, moves, stored_conditions};
use crate::control::conditions::{self, Verdict};
use crate::delivery::{PUSHED, STORED};
use crate::plane::{DedicatedStatus, VALID};

pub(super) const TUNNEL_SHARED: &str = "cf.k8s.lex.la/TunnelShared";
pub(super) const APPLIED: &str = "cf.k8s.lex.la/ConfigurationApplied";
const LISTENERS_NOT_VALID: &str = "ListenersNotValid";

/// What a Gateway's plane decides of its status.
struct Acceptance {
    accepted: Verdict,
    programmed: Verdict,
    address: Option<String>,
}

impl Acceptance {
    fn refused(reason: &'static str, message: String) -> Self {
        Self {
            accepted: Verdict::fails(ACCEPTED, reason, &message),
            programmed: Verdict::fails(PROGRAMMED, "Invalid", message),
            address: None,
        }
    }

    fn accepted(programmed: Verdict, address: Option<String>) -> Self {
        Self { accepted: Verdict::holds(ACCEPTED, ACCEPTED), programmed, address }
    }

    fn of(gateway: &Gateway, facts: &Facts, snapshot: &Snapshot) -> Self {
        match (Plane::of(gateway, snapshot), &facts.plane) {
            (_, Some(plane)) => Self::of_dedicated(gateway, plane),
            (Ok(Plane::Tunnel(key, tunnel)), _) => Self::of_tunnel(key, tunnel),
            (Ok(Plane::Shared(key, config)), _) => Self::of_shared(key, config, gateway.held_tunnel()),
            (Ok(_), _) => Self::accepted(Verdict::fails(PROGRAMMED, "Pending", "its plane comes next"), None),
            (Err(rejection), _) => {
                let reason = match rejection.reason {
                    _ if rejection.finding.rule == Rule::GatewayWithoutTunnel => "MissingTunnelRef",
                    Reason::NoTunnelRef | Reason::RefNotPermitted => "TunnelNotFound",
                    other => other.as_str(),
                };
                // A shared plane runs on while its class is broken, and so must the records that follow its address.
                let held = gateway.held_tunnel().filter(|_| snapshot.api_of(gateway) == Some(ApiGroup::TunnelGateway));
                Self { address: held.map(tunnel_domain), ..Self::refused(reason, rejection.finding.to_string()) }
            }
        }
    }

    fn of_tunnel(key: &Key, tunnel: &CloudflareTunnel) -> Self {
        let message = format!("CloudflareTunnel {key} has no tunnel at Cloudflare yet; its conditions say why");
        let (accepted, programmed) = match tunnel.tunnel_domain() {
            Some(_) => (Verdict::holds(ACCEPTED, "TunnelReady"), Verdict::holds(PROGRAMMED, PROGRAMMED)),
            None => (
                Verdict::holds(ACCEPTED, "TunnelPending").saying(&message),
                Verdict::fails(PROGRAMMED, "TunnelNotReady", message),
            ),
        };
        Self { accepted, programmed, address: tunnel.tunnel_domain().map(str::to_owned) }
    }

    fn of_shared(key: &Key, config: &GatewayClassConfig, held: Option<&str>) -> Self {
        let stored = config.status.as_ref().map_or(&[][..], |status| &status.conditions);
        let holds = |name| conditions::find(stored, name).map(|condition| condition.status == "True");
        let why = |name| {
            format!(
                "GatewayClassConfig {key}: {}",
                conditions::find(stored, name).map_or("it is not checked yet", |condition| &condition.message)
            )
        };
        let programmed = match holds(PROGRAMMED) {
            Some(true) => Verdict::holds(PROGRAMMED, PROGRAMMED),
            _ => Verdict::fails(PROGRAMMED, "Pending", why(PROGRAMMED)),
        };
        // The pods outlast a broken token or a mistyped id, and so must the DNS records that follow this address.
        let is_valid = conditions::is_current(stored, VALID, config.metadata.generation);
        let address = if is_valid { Some(config.spec.tunnel_id.as_str()) } else { held }.map(tunnel_domain);
        match holds(VALID) {
            Some(false) => Self { address, ..Self::refused(Reason::InvalidParameters.as_str(), why(VALID)) },
            _ => Self::accepted(programmed, address),
        }
    }

    fn of_dedicated(gateway: &Gateway, plane: &DedicatedStatus) -> Self {
        let address = plane.tunnel_id.as_deref().map(tunnel_domain);
        match &plane.outcome {
            Ok(programmed) => Self::accepted(programmed.clone(), address),
            Err(failure) => match failure.reason {
                Some(reason) => Self { address, ..Self::refused(reason, failure.message.clone()) },
                // A call that did not work says nothing about pods that were serving.
                None if super::is_programmed(gateway) => {
                    Self::accepted(Verdict::holds(PROGRAMMED, PROGRAMMED), address)
                }
                None => Self::accepted(Verdict::fails(PROGRAMMED, "Pending", &failure.message), address),
            },
        }
    }

    /// Lets the listeners have their say.
    fn with(self, listeners: Listeners<'_>) -> Self {
        let invalid = listeners.invalid();
        let message = format!("these listeners are not served: {}", invalid.join(", "));
        if !self.accepted.holds || invalid.is_empty() {
            self
        } else if invalid.len() < listeners.holder.listeners().len() {
            Self { accepted: Verdict::holds(ACCEPTED, LISTENERS_NOT_VALID).saying(message), ..self }
        } else {
            Self::refused(LISTENERS_NOT_VALID, message)
        }
    }
}

pub(super) fn gateway_report(gateway: &Gateway, facts: &Facts, snapshot: &Snapshot, now: Timestamp) -> StatusUpdate {
    let generation = gateway.metadata.generation;
    let listeners = Listeners { holder: ListenerOwner { gateway, set: None }, facts, snapshot };
    let Acceptance { mut accepted, programmed, mut address } = Acceptance::of(gateway, facts, snapshot).with(listeners);
    if gateway.requests_addresses && accepted.holds && accepted.message.is_empty() {
        accepted.message = "spec.addresses is ignored, as the tunnel's name is the only address".to_owned();
    }
    if let Some(plane) = &facts.plane {
        // The address is how a dedicated plane holds its tunnel, whatever becomes of the listeners.
        address = plane.tunnel_id.as_deref().map(tunnel_domain);
    }
    let sets = ListenerOwner::all(gateway, snapshot).filter(|holder| holder.set.is_some() && accepted.holds);
    let sets =
        sets.filter(|&holder| Listeners { holder, ..listeners }.invalid().len() < holder.listeners().len()).count();
    let has_sets = snapshot.sets_naming(&gateway.key).next().is_some();

    let statuses = listeners.statuses(&gateway.status, &programmed, generation, now);
    let behind = facts.plane.as_ref().and_then(|plane| plane.uptake.clone()).filter(|verdict| !verdict.holds);
    let (former, stay) = former_addresses(gateway, snapshot, now);
    let (moved, look_again) = stay.unzip();
    let verdicts = [accepted, programmed]
        .into_iter()
        .chain(moved)
        .chain(backend_certificate(listeners))
        .chain(hold(gateway, facts, address.is_some(), snapshot))
        .chain(sharing(gateway, facts, snapshot))
        .chain(facts.plane.as_ref().and_then(|plane| plane.pause.clone()))
        .chain(behind.map(|verdict| Verdict { name: APPLIED, ..verdict }));
    let mut conditions =
        merged_conditions(&gateway.status, verdicts.chain(facts.delivery.clone()).collect(), generation, now);
    // After a restart the delivery's conditions stay as they are until it has run again.
    let is_proxied = Plane::of(gateway, snapshot).is_ok_and(Plane::is_proxied);
    conditions.retain(|condition| {
        ![PUSHED, STORED].contains(&condition.type_.as_str())
            || (is_proxied && condition.observed_generation == generation)
    });
    let is_false = |name| conditions::find(&conditions, name).is_some_and(|condition| condition.status == "False");
    let is_ready = is_proxied && ![ACCEPTED, PROGRAMMED, PUSHED].into_iter().any(is_false);
    let readiness = (snapshot.api_of(gateway) == Some(ApiGroup::TunnelGateway)).then_some(is_ready);
    let addresses = address.as_deref().into_iter().chain(former).map(|name| json!({"type": "Hostname", "value": name}));
    let fields = json!({
        "listeners": statuses,
        "addresses": Some(Vec::from_iter(addresses)).filter(|all| !all.is_empty()),
        "attachedListenerSets": has_sets.then_some(sets),
        "conditions": conditions,
    });
    StatusUpdate { status: changed(&gateway.status, fields), readiness, look_again, ..StatusUpdate::default() }
}

/// The tunnels that the Gateway has left and that records still lead to, with the condition that says so.
fn former_addresses<'a>(
    gateway: &'a Gateway,
    snapshot: &'a Snapshot,
    now: Timestamp,
) -> (BTreeSet<&'a str>, Option<(Verdict, Duration)>) {
    let (mut addresses, mut records) = (BTreeSet::new(), Vec::new());
    let repointed = former_tunnels(gateway, snapshot).next().map(|_| &gateway.key);
    for route in snapshot.routes_on(repointed) {
        let (binding, departures) = (Binding::of(route, snapshot), Binding::departures(route, snapshot));
        let left = departures.attachments.iter().filter(|it| it.gateway.key == gateway.key);
        for departure in left.filter(|it| it.admitting_tunnel() != gateway.named_tunnel()) {
            let following = moves::records(&binding, departure, snapshot);
            addresses.extend(departure.tunnel().filter(|_| !following.is_empty()).and_then(|it| it.tunnel_domain()));
            records.extend(following);
        }
    }
    let stay = moves::stay(&records, &gateway.status, now);
    (if stay.is_some() { addresses } else { BTreeSet::new() }, stay)
}

/// Takes back what we said of a tunnel's Gateway whose class is gone, as its routes are no longer published.
pub(super) fn classless_report(gateway: &Gateway, snapshot: &Snapshot, now: Timestamp) -> StatusUpdate {
    let tunnel_id = gateway.named_tunnel().and_then(|key| snapshot.tunnel(key)?.tunnel_id());
    if tunnel_id.is_none() || tunnel_id != gateway.held_tunnel() {
        return StatusUpdate::default();
    }
    let message = format!("GatewayClass {} does not exist. Fix: create it, or correct the name", gateway.class);
    let Acceptance { accepted, programmed, .. } = Acceptance::refused("GatewayClassNotFound", message);
    let conditions = merged_conditions(&gateway.status, vec![accepted, programmed], gateway.metadata.generation, now);
    let fields = json!({"listeners": null, "addresses": null, "conditions": conditions});
    StatusUpdate { status: changed(&gateway.status, fields), ..StatusUpdate::default() }
}

pub(super) fn set_report(set: &ListenerSet, facts: &Facts, snapshot: &Snapshot, now: Timestamp) -> StatusUpdate {
    let Some(gateway) = set.gateway.as_ref().and_then(|key| snapshot.gateway(key)) else {
        return StatusUpdate::default();
    };
    let (generation, holder) = (set.metadata.generation, ListenerOwner { gateway, set: Some(set) });
    let listeners = Listeners { holder, facts, snapshot };
    let parent = stored_conditions(&gateway.status);
    let parent_has =
        |name, status: &str| conditions::find(&parent, name).is_some_and(|condition| condition.status == status);

    let allowed = holder.check_allowed(snapshot);
    let acceptance = match &allowed {
        Err(fault) => Acceptance::refused("NotAllowed", fault.to_string()),
        Ok(()) if parent_has(ACCEPTED, "False") => {
            Acceptance::refused("ParentNotAccepted", format!("Gateway {} is not accepted", gateway.key))
        }
        Ok(()) if parent_has(PROGRAMMED, "True") => Acceptance::accepted(Verdict::holds(PROGRAMMED, PROGRAMMED), None),
        Ok(()) => Acceptance::accepted(
            Verdict::fails(PROGRAMMED, "Pending", format!("Gateway {} is not programmed yet", gateway.key)),
            None,
        ),
    };
    let Acceptance { mut accepted, mut programmed, .. } = acceptance.with(listeners);
    if accepted.holds {
        accepted.reason = ACCEPTED.into();
    } else {
        programmed.reason =
            if accepted.reason == "ParentNotAccepted" { "ParentNotProgrammed".into() } else { accepted.reason.clone() };
    }
    let fields = json!({
        "listeners": allowed.ok().map(|()| listeners.statuses(&set.status, &programmed, generation, now)),
        "conditions": merged_conditions(&set.status, vec![accepted, programmed], generation, now),
    });
    StatusUpdate { status: changed(&set.status, fields), ..StatusUpdate::default() }
}

/// The Gateway's `ResolvedRefs`, which is about the certificate that it presents to backends.
fn backend_certificate(Listeners { holder, facts, snapshot }: Listeners<'_>) -> Option<Verdict> {
    let named = client_certificate(holder.gateway, snapshot).filter(|_| checks_certificates(holder, snapshot))?;
    Some(match named {
        Ok(secret) => facts
            .check_certificate(&secret, Reason::InvalidClientCertificateRef)
            .unwrap_or_else(|| Verdict::holds(RESOLVED_REFS, RESOLVED_REFS)),
        Err(fault) => Verdict::fails(RESOLVED_REFS, fault.reason.as_str(), fault.finding.to_string()),
    })
}

/// A Gateway of the shared plane gets the condition too, so that its address never passes for a tunnel of its own.
fn hold(gateway: &Gateway, facts: &Facts, has_address: bool, snapshot: &Snapshot) -> Option<Verdict> {
    (snapshot.api_of(gateway) == Some(ApiGroup::TunnelGateway)).then(|| match &facts.plane {
        Some(DedicatedStatus { tunnel_id: Some(id), is_confirmed: true, .. }) => {
            let confirmed = Verdict { reason: hold_reason(id).into(), ..Verdict::holds(TUNNEL_CONFIRMED, "") };
            confirmed.saying(format!("Cloudflare has confirmed the Gateway's token for tunnel {id}"))
        }
        None if has_address => Verdict::holds(TUNNEL_CONFIRMED, "SharedPlane").saying("the tunnel is the class's"),
        _ => Verdict::fails(TUNNEL_CONFIRMED, "NotConfirmed", "the other conditions say why"),
    })
}

fn sharing(gateway: &Gateway, facts: &Facts, snapshot: &Snapshot) -> Option<Verdict> {
    let plane = facts.plane.as_ref().filter(|plane| plane.is_confirmed)?;
    has_foreign_plane(gateway, plane.tunnel_id.as_ref()?, snapshot).then(|| {
        Verdict::holds(TUNNEL_SHARED, "TunnelSharedAcrossNamespaces")
            .saying("pods outside this namespace serve the tunnel too, and receive its routes")
    })
}
