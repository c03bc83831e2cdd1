//! Holds a change of protection back until no tunnel forwards on the strength of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::access::{policy_references, requirement_reference, target_references};
use flaregate_shared::api::{AccessDependency, CloudflareAccessApplication, CloudflareTunnel};
use flaregate_shared::credentials::Credentials;
use flaregate_shared::model::route::Route;
use flaregate_shared::routing::Binding;
use flaregate_shared::snapshot::Mention;
use flaregate_shared::{Key, Kind, Object, Snapshot};
use serde::Deserialize;
use serde_json::Value;

use super::locks::Exclusive;
use super::reach;
use super::scope::AccessKind;
use crate::base::{Failure, Memo};
use crate::cloudflare::Fields;
use crate::cluster::Verb;
use crate::cluster::claims::{Claim, Claimant};
use crate::control::ManagedPass;
use crate::control::conditions::{self, READY, Verdict};
use crate::control::pause::is_paused;
use crate::document::holder::TAKEN_OVER;

const REASON: &str = "WithdrawingRoutes";
/// A dropped receipt wakes the waiting object, so this is only for a tunnel that cannot drop its own.
const POLL: Duration = Duration::from_secs(15);

/// Whether each tunnel still exists, which hundreds of waiting objects may ask at once.
pub type LivingTunnels = Memo<String, bool>;

/// What is about to happen to the protection that an object gives.
#[derive(Clone, Debug, PartialEq)]
pub enum Disruption {
    /// A policy or one of its tokens changes, for whichever hosts rely on it.
    PolicyChange,
    /// The applications at these domains change.
    Change(BTreeSet<String>),
    /// The applications at these domains go, which would also expose public routes on their hosts.
    Removal(BTreeSet<String>),
}

/// How one tunnel depends on the object.
#[derive(Default)]
struct Dependence {
    /// The tunnel ids in the receipts that name the object.
    receipts: BTreeSet<String>,
    /// The hosts of admitted routes that require it.
    hosts: BTreeSet<String>,
}

impl Disruption {
    fn concerns(&self, host: &str) -> bool {
        match self {
            Self::PolicyChange => true,
            Self::Change(domains) | Self::Removal(domains) => domains.contains(host),
        }
    }

    fn is_held_by(&self, object: &Key, receipt: &AccessDependency) -> bool {
        let is_object = |namespace: &str, name: &str| *namespace == *object.namespace && *name == *object.name;
        match self {
            Self::PolicyChange => receipt.policies.iter().any(|policy| is_object(&policy.namespace, &policy.name)),
            _ => is_object(&receipt.namespace, &receipt.name) && receipt.hostnames.iter().any(|it| self.concerns(it)),
        }
    }

    /// A public route may go on while protection changes, but not lose it. Beside a denied route it keeps the JWT check.
    fn is_blocked_by(&self, document: &Value, host: &str) -> bool {
        let forwarding = reach::forwarding_rules(document, host);
        if matches!(self, Self::Removal(_)) {
            return !forwarding.is_empty();
        }
        let is_checked = |rule: &Fields| rule.get("originRequest").pointer("/access/required") == Some(&true.into());
        forwarding.iter().any(is_checked) && !reach::denies(document, host)
    }
}

/// Succeeds once the disruption may go ahead, which it must do while it holds the returned lock. With `spares_checked`,
/// only the routes whose rules lack the JWT check have to be withdrawn for it.
pub async fn withdraw<K: AccessKind>(
    pass: &mut ManagedPass<K>,
    disruption: &Disruption,
    spares_checked: bool,
) -> Result<Exclusive, Failure> {
    let metadata = pass.object.meta();
    let (generation, is_deleted) = (metadata.generation, metadata.deletion_timestamp.is_some());
    // Most often no such route exists. If one does, the failure that this ends in makes the object not Ready.
    if !spares_checked && !is_deleted && conditions::is_current(K::conditions(&mut pass.status), READY, generation) {
        pass.set(Verdict::fails(READY, REASON, "Access-required routes answer 503 while Cloudflare is changed"));
        pass.checkpoint().await?;
    }
    let lock = pass.memory.locks.exclusive(K::KIND, &pass.key).await;

    let tunnels =
        pass.context.cluster.call(&Kind::Tunnel.resource(), &Key::default(), Verb::List(String::new())).await?;
    let mut required = required_hosts(&pass.key, disruption, &pass.context.cache.read());
    for tunnel in tunnels.get("items").and_then(Value::as_array).into_iter().flatten() {
        let metadata = Fields::of(tunnel.get("metadata").unwrap_or(&Value::Null));
        let key = Key::new(metadata.text("namespace"), metadata.text("name"));
        // Receipts are read apart from the rest, so that they hold even if the tunnel's spec cannot be decoded.
        let receipts = tunnel.pointer("/status/accessDependencies").and_then(Value::as_array).into_iter().flatten();
        let receipts = receipts.filter_map(|receipt| AccessDependency::deserialize(receipt).ok());
        let receipts = receipts.filter(|receipt| !spares_checked || receipt.team_name.is_none());
        let dependence = Dependence {
            receipts: receipts.filter(|it| disruption.is_held_by(&pass.key, it)).map(|it| it.tunnel_id).collect(),
            hosts: required.remove(&key).filter(|_| !spares_checked).unwrap_or_default(),
        };
        if !dependence.receipts.is_empty() || !dependence.hosts.is_empty() {
            let released = require_release(pass, disruption, tunnel, &dependence).await;
            released
                .map_err(|failure| failure.during(format!("waiting for CloudflareTunnel {key}")).with_reason(REASON))?;
        }
    }
    Ok(lock)
}

/// For each tunnel, the affected hosts of the routes that require the object.
fn required_hosts(object: &Key, disruption: &Disruption, snapshot: &Snapshot) -> BTreeMap<Key, BTreeSet<String>> {
    let is_affected = |key: &Key, application: &Arc<CloudflareAccessApplication>| match disruption {
        Disruption::PolicyChange => policy_references(application)
            .iter()
            .any(|(reference, _)| reference.target == *object && reference.authorize(snapshot).is_ok()),
        _ => key == object,
    };
    let mut hosts = frozen_hosts(object, disruption, snapshot);
    for (key, application) in snapshot.applications().filter(|(key, application)| is_affected(key, application)) {
        let routes = snapshot.routes_about(&Mention::Object(Kind::AccessApplication, key));
        let routes = routes.filter(|route| are_paired(route, (key, application), snapshot));
        for binding in routes.flat_map(|route| [Binding::of(route, snapshot), Binding::departures(route, snapshot)]) {
            for tunnel in binding.tunnels() {
                let served = binding.hostnames_on(tunnel).into_iter().map(ToString::to_string);
                // A host that another application holds does not rely on this one's policies.
                let is_held = |host: &String| {
                    *disruption != Disruption::PolicyChange
                        || application.held().any(|it| it.domain.as_ref() == Some(host))
                };
                hosts
                    .entry(tunnel.clone())
                    .or_default()
                    .extend(served.filter(|host| disruption.concerns(host) && is_held(host)));
            }
        }
    }
    hosts
}

/// The hosts that are to lose their login, for each paused tunnel of the account. Its document may serve routes that
/// the cluster no longer has.
fn frozen_hosts(object: &Key, disruption: &Disruption, snapshot: &Snapshot) -> BTreeMap<Key, BTreeSet<String>> {
    let Disruption::Removal(domains) = disruption else { return BTreeMap::new() };
    let account = snapshot.application(object).and_then(|it| it.status.as_ref()?.account_id.as_deref());
    let paused = snapshot.tunnels().filter(|(_, tunnel)| is_paused(&tunnel.metadata) && !tunnel.is_proxy_in_use());
    let whole_hosts = || domains.iter().filter(|domain| !domain.contains('/')).cloned().collect();
    paused.filter(|(_, tunnel)| tunnel.account_id() == account).map(|(key, _)| (key.clone(), whole_hosts())).collect()
}

/// Whether route and application name each other, and may. Otherwise any tenant could hold up a stranger's cleanup.
fn are_paired(route: &Route, (key, application): (&Key, &CloudflareAccessApplication), snapshot: &Snapshot) -> bool {
    let is_required =
        requirement_reference(route).is_some_and(|it| it.target == *key && it.authorize(snapshot).is_ok());
    is_required
        && target_references(application).iter().any(|(_, target)| {
            let is_named = match target.to {
                Kind::Gateway => snapshot.gateways_of(route).any(|gateway| gateway.key == target.target),
                kind => (route.kind, &route.key) == (kind, &target.target),
            };
            is_named && target.authorize(snapshot).is_ok()
        })
}

async fn require_release<K: AccessKind>(
    pass: &ManagedPass<K>,
    disruption: &Disruption,
    tunnel: &Value,
    dependence: &Dependence,
) -> Result<(), Failure> {
    let Ok(Object::Tunnel(tunnel)) = Object::decode(Kind::Tunnel, tunnel) else {
        return Err(Failure::new("it cannot be decoded"));
    };
    let (id, account) = match tunnel.tunnel_id().zip(tunnel.account_id()) {
        Some(identity) => identity,
        None if dependence.receipts.is_empty() => return Ok(()),
        None => return Err(still_forwards(&tunnel)),
    };
    let candidates = [Credentials::of_tunnel(&tunnel)].into_iter().chain(Credentials::tunnel_fallback(&tunnel));
    let api = pass.connect_any(candidates.collect(), Some(account)).await?.api;
    let claim = Claim::tunnel(&pass.context.installation_namespace(), &tunnel.metadata, account, id);
    if claim.claimant(&pass.context.cluster).await? != Claimant::Us {
        return Err(Failure::waiting(format!("it does not hold the claim on tunnel {id}"), POLL));
    }
    let is_alive = async |id: &str| {
        let look = async { api.tunnel(account, id).await.map(|found| found.is_some()) };
        pass.memory.living_tunnels.get_or_fetch(format!("{account}/{id}"), POLL, look).await
    };

    // The receipts of a tunnel that has moved describe a document that its new owner has replaced.
    let stored = tunnel.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let has_moved = stored.iter().any(|condition| condition.reason == TAKEN_OVER);
    for id in dependence.receipts.iter().filter(|_| !has_moved) {
        if is_alive(id).await? {
            return Err(still_forwards(&tunnel));
        }
    }
    if dependence.hosts.is_empty() || !is_alive(id).await? {
        return Ok(());
    }
    let document = api.tunnel_document(account, id).await?;
    dependence.hosts.iter().find(|host| disruption.is_blocked_by(&document, host)).map_or(Ok(()), |host| {
        let fix = match is_paused(&tunnel.metadata) {
            true => "end its pause",
            false => {
                "remove the other routes or the fallbackTarget that serve that host, or make them Access-required too"
            }
        };
        Err(Failure::new(format!("it still forwards requests for {host}, which rely on this protection. Fix: {fix}")))
    })
}

fn still_forwards(tunnel: &CloudflareTunnel) -> Failure {
    let stored = tunnel.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let trouble = ["CredentialsValid", "TunnelReady", "ConfigurationSynced"]
        .into_iter()
        .filter_map(|name| conditions::find(stored, name))
        .find(|condition| condition.status == "False")
        .map(|condition| format!(", and its condition {} is false", condition.type_));
    let trouble = is_paused(&tunnel.metadata).then(|| ", and it is paused".to_owned()).or(trouble);
    let message =
        format!("it has not confirmed the withdrawal of its Access-required routes{}", trouble.unwrap_or_default());
    Failure::waiting(message, POLL)
}
