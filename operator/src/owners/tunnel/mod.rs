//! CloudflareTunnel: a tunnel that we create or adopt, with its routes in its document.
//!
//! A full pass checks the tunnel, its connectors and its document. Between full passes, and while nothing that they
//! read has changed, a cheap pass only keeps the document current, which is all that a change of routes needs.

mod identity;
mod private_networks;
mod removal;
mod rotation;

use std::time::Duration;

use flaregate_shared::api::{CloudflareTunnel, CloudflareTunnelStatus, Cloudflared, given};
use flaregate_shared::credentials::Credentials;
use flaregate_shared::model::annotations::ADOPT_FROM;
use flaregate_shared::model::gateway::tunnel_domain;
use flaregate_shared::{Object, Rule, rules};
pub use identity::locally_managed;
pub use private_networks::LastLook;
use private_networks::Occasion;
use tokio::time::Instant;

use super::Owners;
use super::follower::Follower;
use super::pipeline::{self, Outcome, PodStep, TunnelPass};
use crate::base::{Failure, sha256_hex};
use crate::connectors::{Connectors, Pods, Proxy};
use crate::control::secrets::SecretKey;
use crate::control::{
    Action, CREDENTIALS_VALID, Change, ConditionType, Managed, Next, Pass, Session, Summary, conditions, stored_as,
};
use crate::document::holder::{Holder, MOVE_PENDING, TAKEN_OVER};
use crate::plane::Layout;

const TUNNEL_READY: ConditionType = ConditionType::new("TunnelReady", "TunnelError");
const CONFIGURATION_SYNCED: ConditionType = ConditionType::new("ConfigurationSynced", "ConfigSyncError");
const DEPLOYED: ConditionType =
    ConditionType { name: "CloudflaredDeployed", true_reason: "DeploymentReady", false_reason: "DeploymentError" };

/// A lasting fault in the connectors must not make a full pass of every change to a route.
const CONNECTOR_RETRY: Duration = Duration::from_secs(5);
/// In a plan, for the id of a tunnel that is yet to be created.
const FUTURE_ID: &str = "tunnel-id";

/// Why the connectors could not be written, with the dependency hash at the time, and when.
pub type ConnectorFault = (Failure, String, Instant);

pub struct Plan {
    name: String,
    session: Session,
    check: Check,
    /// None if there is no tunnel that is known to be ours.
    pipeline: Option<pipeline::Plan>,
    private: private_networks::Plan,
    rotates: bool,
}

enum Check {
    /// The last full pass still vouches for the tunnel, and this is how writing its connectors went.
    Cheap(Result<(), Failure>),
    Full(Result<identity::Plan, Failure>),
}

impl Managed for CloudflareTunnel {
    stored_as!(Tunnel, CloudflareTunnelStatus);

    type Memory = Owners;
    type Plan = Plan;
    type Removal = removal::Plan;

    const READY_REASON: &'static str = "TunnelOperational";
    const CLEANUP_RETRY: Duration = Duration::from_secs(10);
    const CLEANUP_PATIENCE: Duration = Duration::from_secs(120);
    const SERVES_UNTIL_REMOVED: bool = true;

    async fn plan(pass: &mut TunnelPass) -> Result<Plan, Failure> {
        let session = connect(pass, &pass.object).await;
        let session = pass.record(CREDENTIALS_VALID, session)?;
        let connectors = Connectors::observe(pass, pods(pass)).await;
        plan(pass, session, connectors).await
    }

    async fn sync(pass: &mut TunnelPass) -> Result<Next, Failure> {
        let session = connect(pass, &pass.object).await;
        let session = pass.record(CREDENTIALS_VALID, session)?;
        let (plain, pods) = (Pass::clone(pass), pods(pass));
        let equipment = pods.unobserved();
        let observing = Box::pin(Connectors::observe(&plain, pods));
        let connectors = match identity::trusted_id(pass, &session.account_id).await? {
            Some(id) => Follower { tunnel: &session.tunnel(&id), equipment }.during(pass, true, observing).await?,
            None => observing.await,
        };
        let plan = Box::pin(plan(pass, session, connectors)).await?;
        Box::pin(Self::apply(pass, plan)).await
    }

    async fn apply(pass: &mut TunnelPass, plan: Plan) -> Result<Next, Failure> {
        let Plan { session, check, mut pipeline, private, rotates, .. } = plan;
        let is_full = matches!(check, Check::Full(_));
        let (held, step) = match check {
            Check::Cheap(deployed) => (Ok(()), PodStep::Skip(deployed)),
            Check::Full(identity) => {
                let settled = async { identity::apply(pass, &session, identity?).await }.await;
                match (pass.record(TUNNEL_READY, settled), &mut pipeline) {
                    (Ok(id), Some(plan)) => {
                        plan.tunnel.id = id;
                        (Ok(()), pod_step(pass))
                    }
                    (settled, plan) => {
                        let claimed = identity::claimed_id(pass, &session.account_id).await?;
                        plan.take_if(|plan| claimed.as_ref() != Some(&plan.tunnel.id));
                        (settled.map(drop), PodStep::Skip(Ok(())))
                    }
                }
            }
        };
        let Some(plan) = pipeline else { return held.map(|()| Next::Resync) };
        // A rotation that the pods cannot follow would leave them unable to reconnect.
        let is_followed = matches!(step, PodStep::Apply(_)) && plan.connectors.can_be_written(pass);
        let rotates = rotates && is_followed && plan.failure().is_none();
        let (owners, plain, id) = (pass.memory.clone(), Pass::clone(pass), plan.tunnel.id.clone());
        let rest = Box::pin(owners.apply_document(&plain, plan, Some(pass))).await;
        // Before the pods, like the document, since it may be withdrawing a range.
        let routed = match &held {
            Ok(()) => Box::pin(private_networks::apply(pass, &rest.tunnel, private)).await,
            Err(_) => Ok(()),
        };
        let rotated = if rotates { rotation::rotate(pass, &rest.tunnel).await } else { Ok(()) };
        let Outcome { document, pods, switch, uptake, connectors } =
            Box::pin(owners.apply_pods(&plain, rest, Some(pass), step)).await?;
        let synced = pass.record(CONFIGURATION_SYNCED, document);
        held?;
        if synced.is_ok() {
            pass.status.adopted_from = Holder::of(pass, &pass.object)?.request;
        }
        let pods = pods.and(rotated);

        if is_full {
            note_full_pass(pass, &id, dependency_hash(pass, &session, &connectors), &pods);
        }
        // Passes that other changes bring must not put off the next full one.
        let full = until_full_pass(pass).filter(|delay| pass.context.intervals.resync.is_some() && !delay.is_zero());
        full.into_iter().for_each(|delay| pass.look_again(delay));
        if let Some(uptake) = uptake {
            let (generation, now) = (pass.object.metadata.generation, pass.context.now());
            conditions::set_while_false(&mut pass.status.conditions, uptake, generation, now);
        }
        let completion = connectors.rollout().and_then(|rollout| {
            (pass.status.replicas, pass.status.ready_replicas) = (Some(rollout.existing), Some(rollout.ready));
            rollout.completion
        });
        let running = pass.record(DEPLOYED, pods.and(completion));
        synced.and(switch).and(running).and(routed).map(|()| Next::Resync)
    }

    fn project(pass: &mut TunnelPass, plan: &Plan) {
        let Some(pipeline::Plan { tunnel, .. }) = &plan.pipeline else { return };
        let id = Some(tunnel.id.clone()).filter(|id| !id.is_empty());
        pass.status.tunnel_domain = Some(tunnel_domain(id.as_deref().unwrap_or(FUTURE_ID)));
        (pass.status.tunnel_id, pass.status.account_id) = (id, Some(tunnel.account.clone()));
    }

    async fn plan_removal(pass: &TunnelPass) -> Result<Option<removal::Plan>, Failure> {
        removal::plan(pass).await
    }

    async fn remove(pass: &mut TunnelPass, plan: removal::Plan) -> Result<(), Failure> {
        removal::apply(pass, plan).await
    }

    fn forget(owners: &Owners, pass: &Pass) {
        owners.forget(pass);
        owners.connector_faults.lock().remove(&pass.key);
        owners.private_networks.lock().remove(&pass.key);
    }

    fn distrust(owners: &Owners) {
        owners.documents.distrust_all();
    }
}

async fn plan(pass: &mut TunnelPass, session: Session, connectors: Connectors) -> Result<Plan, Failure> {
    let recorded = pass.status.tunnel_id.clone().unwrap_or_default();
    let rotates = rotation::is_due(pass);
    let holder = Holder::of(pass, &pass.object)?;
    let is_arriving = holder.predecessor().is_some();
    (pass.status.owner_id, pass.status.names_owner) = (Some(holder.id), holder.is_named.then_some(true));
    pass.status.adopted_from.take_if(|done| Some(&*done) != holder.request.as_ref());
    let last = last_check(pass, &recorded, &dependency_hash(pass, &session, &connectors));
    let (check, id) = match last.filter(|_| !suspects_token(pass, &connectors)) {
        Some(deployed) => (Check::Cheap(deployed), Some(recorded)),
        None => {
            pass.memory.documents.distrust(pass, &recorded);
            pass.status.lifecycle_dependency_hash = None;
            let identity = identity::plan(pass, &session).await;
            let id = match identity.as_ref().ok().and_then(identity::Plan::id) {
                Some(id) => Some(id.to_owned()),
                // No other trouble may hold the document back: it may be withdrawing something.
                None => identity::claimed_id(pass, &session.account_id).await?,
            };
            (Check::Full(identity), id)
        }
    };
    let occasion = match &check {
        Check::Cheap(_) => Occasion::Cheap,
        Check::Full(Ok(identity::Plan::Adopt(..))) => Occasion::Adoption,
        Check::Full(_) if is_arriving => Occasion::Adoption,
        Check::Full(_) => Occasion::Full,
    };
    let private = match &id {
        Some(id) => Box::pin(private_networks::plan(pass, &session.tunnel(id), occasion)).await,
        None => private_networks::Plan::Unused,
    };
    let pipeline = match id {
        Some(id) => Some(pass.memory.plan(pass, session.tunnel(&id), connectors, Some(&pass.object)).await),
        None => None,
    };
    let (check, pipeline, private) = match pipeline.as_ref().and_then(|plan| obstacle(&check, plan)) {
        Some(failure) => {
            pass.memory.documents.distrust(pass, &pass.status.tunnel_id.clone().unwrap_or_default());
            (Check::Full(pass.record(CONFIGURATION_SYNCED, Err(failure))), None, private_networks::Plan::Unused)
        }
        None => (check, pipeline, private),
    };
    Ok(Plan { name: pass.object.spec.tunnel.locator().1.to_owned(), session, check, pipeline, private, rotates })
}

impl From<Plan> for Summary {
    fn from(Plan { name, check, pipeline, private, rotates, .. }: Plan) -> Self {
        let rotated = pipeline.as_ref().filter(|_| rotates);
        let rotation = rotated.map(|plan| Change::new(Action::Rotate, "tunnel", &name, Some(&plan.tunnel.id)));
        let own = match check {
            Check::Cheap(_) => Self::default(),
            Check::Full(Err(Failure { reason: Some(TAKEN_OVER | MOVE_PENDING), message, .. })) => {
                Self::new([], [message])
            }
            Check::Full(identity) => identity.map_or_else(Self::from, |plan| plan.summary(&name)),
        };
        let document = pipeline.map(|plan| plan.summary(&name)).unwrap_or_default();
        let private = Self::from(private);
        Self {
            changes: [own.changes, document.changes, private.changes, Vec::from_iter(rotation)].concat(),
            problems: [own.problems, document.problems, private.problems].concat(),
            error: own.error.or(document.error).or(private.error),
            ..Self::default()
        }
    }
}

pub async fn connect(pass: &Pass, tunnel: &CloudflareTunnel) -> Result<Session, Failure> {
    let credentials = Credentials::of_tunnel(tunnel);
    credentials.require_account()?;
    pass.connect(&credentials).await
}

fn pods(pass: &TunnelPass) -> Pods {
    let (spec, settings) = (&pass.object.spec, pass.object.spec.proxy.as_ref());
    let proxy = Proxy {
        image: settings.and_then(|proxy| given(&proxy.image)).map(str::to_owned),
        resources: settings.and_then(|proxy| proxy.resources.clone()),
    };
    Pods {
        layout: Layout::of_tunnel(&pass.object.metadata),
        cloudflared: Cloudflared { image: spec.image().to_owned(), ..spec.cloudflared.clone().unwrap_or_default() },
        ca_pool: spec.ca_pool().map(|ca| SecretKey::new(pass.key.resolve(None, &ca.name), ca.key(), "caPoolSecretRef")),
        proxy: (spec.is_proxied() || pass.object.is_proxy_in_use()).then_some(proxy),
        autoscaling: None,
        awaits_proxy: spec.is_proxied() && !pass.object.is_proxy_in_use(),
    }
}

/// Why neither the tunnel nor the pods may be touched: it is another cluster's, or that could not be ruled out.
fn obstacle(check: &Check, plan: &pipeline::Plan) -> Option<Failure> {
    let is_adoption = matches!(check, Check::Full(Ok(identity::Plan::Adopt(..))));
    plan.failure().filter(|it| is_adoption || matches!(it.reason, Some(TAKEN_OVER | MOVE_PENDING))).cloned()
}

/// Settings that admission would refuse are not rendered.
fn pod_step(pass: &TunnelPass) -> PodStep {
    let mut faults = rules::refusals(&Object::Tunnel(pass.object.clone()), &pass.context.cache.read());
    faults.retain(|fault| fault.rule == Rule::ConnectorSetting);
    if faults.is_empty() { PodStep::Apply(None) } else { PodStep::Skip(Err(faults.into())) }
}

/// How writing the connectors went, if the last full pass still vouches for them and for the tunnel.
fn last_check(pass: &TunnelPass, id: &str, hash: &str) -> Option<Result<(), Failure>> {
    pass.memory.documents.knows(pass, id).then_some(())?;
    if let Some((failure, then, at)) = pass.memory.connector_faults.lock().get(&pass.key) {
        return (then == hash && at.elapsed() < CONNECTOR_RETRY).then(|| Err(failure.clone()));
    }
    (pass.status.lifecycle_dependency_hash.as_deref() == Some(hash) && !until_full_pass(pass)?.is_zero())
        .then_some(Ok(()))
}

/// Whether the token may have been rotated at Cloudflare, which shows as pods that cannot connect: one has just
/// stopped being ready, or some have not been for a resync interval.
fn suspects_token(pass: &TunnelPass, connectors: &Connectors) -> bool {
    let (Ok(rollout), intervals) = (connectors.rollout(), pass.context.intervals) else { return false };
    let age = intervals.full_resync.saturating_sub(until_full_pass(pass).unwrap_or_default());
    Some(rollout.ready) < pass.status.ready_replicas
        || (rollout.ready < rollout.existing && intervals.resync.is_some_and(|resync| age >= resync))
}

fn note_full_pass(pass: &mut TunnelPass, id: &str, hash: String, deployed: &Result<(), Failure>) {
    if let Err(failure) = deployed {
        pass.memory.connector_faults.lock().insert(pass.key.clone(), (failure.clone(), hash, Instant::now()));
        return;
    }
    pass.memory.connector_faults.lock().remove(&pass.key);
    if pass.memory.documents.knows(pass, id) {
        (pass.status.lifecycle_dependency_hash, pass.status.last_full_reconcile_time) = (Some(hash), Some(pass.time()));
    }
}

fn until_full_pass(pass: &TunnelPass) -> Option<Duration> {
    let age = pass.context.now().duration_since(pass.status.last_full_reconcile_time.as_ref()?.0);
    Some(pass.context.intervals.full_resync.saturating_sub(age.unsigned_abs()))
}

/// Changes with anything in the cluster that a full pass acts on.
fn dependency_hash(pass: &TunnelPass, session: &Session, connectors: &Connectors) -> String {
    let (tunnel, secret) = (&pass.object.metadata, &session.secret);
    let credentials = (&session.account_id, &secret.uid, &secret.resource_version);
    let requests = [rotation::request(&pass.object), ADOPT_FROM.get(tunnel)];
    let all = serde_json::json!([tunnel.uid, tunnel.generation, requests, credentials, connectors.versions()]);
    sha256_hex(all.to_string())
}
