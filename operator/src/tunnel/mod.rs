//! CloudflareTunnel: the tunnel at Cloudflare, its connectors, and its ingress document.
//!
//! A full pass checks all three. Between full passes, and while nothing that they read has changed, a cheap pass only
//! keeps the document current, which is all that a change of routes needs.

pub mod cleanup;
pub mod configuration;
pub mod connector;
pub mod identity;
mod memory;

use std::time::Duration;

use flaregate_shared::api::{CloudflareTunnel, CloudflareTunnelStatus};
use flaregate_shared::credentials::Credentials;
use flaregate_shared::{Key, Kind};
use kube::api::ObjectMeta;
use tokio::time::Instant;

use self::connector::Connector;
pub use self::memory::Memory;
use crate::cloudflare::Api;
use crate::cluster::claims::Holder;
use crate::control::{CREDENTIALS_VALID, ConditionType, Context, Failure, Managed, Next, Pass, Session, stored_as};
use crate::planes::sidecar;
use crate::{access, sha256_hex};

const TUNNEL_READY: ConditionType = ConditionType::new("TunnelReady", "TunnelError");
const CONFIGURATION_SYNCED: ConditionType = ConditionType::new("ConfigurationSynced", "ConfigSyncError");
const DEPLOYED: ConditionType =
    ConditionType { name: "CloudflaredDeployed", true_reason: "DeploymentReady", false_reason: "DeploymentError" };

/// A lasting fault in the connectors must not make a full pass of every change to a route.
const CONNECTOR_RETRY: Duration = Duration::from_secs(5);

type TunnelPass<'a> = Pass<'a, CloudflareTunnel>;

/// A tunnel that is ours, and the means to reach it.
#[derive(Clone)]
pub struct Remote {
    pub api: Api,
    pub account: String,
    pub id: String,
}

impl Managed for CloudflareTunnel {
    stored_as!(Tunnel, CloudflareTunnelStatus);

    const READY_REASON: &'static str = "TunnelOperational";
    const CLEANUP_RETRY: Duration = Duration::from_secs(10);
    const CLEANUP_PATIENCE: Duration = Duration::from_secs(120);

    async fn sync(pass: &mut TunnelPass<'_>) -> Result<Next, Failure> {
        let session = connect(pass).await;
        let session = pass.record(CREDENTIALS_VALID, session)?;

        let object = pass.object.clone();
        let mut connector = Connector::observe(pass).await?;
        let remote = |id: String| Remote { api: session.api.clone(), account: session.account_id.clone(), id };
        let hash = |connector: &Connector| dependency_hash(&object.metadata, &session, connector);

        // No other trouble may hold the document back: it may be withdrawing something.
        let checked = last_check(pass, &hash(&connector));
        let is_full = checked.is_none();
        let (id, deployed) = match checked {
            Some(checked) => checked,
            None => {
                pass.context.tunnels.distrust(&pass.key);
                pass.status.lifecycle_dependency_hash = None;
                let ensured = identity::ensure(pass, &session).await;
                let id = match pass.record(TUNNEL_READY, ensured) {
                    Ok(id) => id,
                    Err(failure) => {
                        if let Some(id) = claimed_id(pass, &session).await? {
                            // Its outcome is in its condition.
                            let _ = sync_document(pass, &remote(id), &connector).await;
                        }
                        return Err(failure);
                    }
                };
                let deployed = connector.apply(pass, &remote(id.clone())).await;
                let fault = deployed.clone().err().map(|failure| (failure, hash(&connector), Instant::now()));
                pass.context.tunnels.update(&pass.key, |remembered| remembered.connector_fault = fault);
                (id, deployed)
            }
        };
        let synced = sync_document(pass, &remote(id), &connector).await;
        if is_full && deployed.is_ok() && pass.context.tunnels.get(&pass.key).known.is_some() {
            pass.status.lifecycle_dependency_hash = Some(hash(&connector));
            pass.status.last_full_reconcile_time = Some(pass.time());
        }
        schedule_next_look(pass);

        let rollout = connector.rollout();
        (pass.status.replicas, pass.status.ready_replicas) = (Some(rollout.existing), Some(rollout.ready));
        let running = pass.record(DEPLOYED, deployed.and(rollout.completion));
        synced.and(running).map(|()| Next::Resync)
    }

    async fn clean_up(pass: &mut TunnelPass<'_>) -> Result<(), Failure> {
        cleanup::run(pass).await
    }

    fn forget(context: &Context, key: &Key) {
        context.tunnels.forget(key);
        access::guard::forget(context, key);
    }
}

pub async fn connect(pass: &TunnelPass<'_>) -> Result<Session, Failure> {
    let credentials = Credentials::of_tunnel(&pass.object);
    credentials.require_account()?;
    pass.connect(&credentials).await
}

async fn sync_document(pass: &mut TunnelPass<'_>, remote: &Remote, connector: &Connector) -> Result<(), Failure> {
    connector.switch_to_proxy(pass).await?;
    let has_ca_pool = connector.has_ca_pool(pass).await?;
    let synced = configuration::sync(pass, remote, has_ca_pool).await;
    pass.record(CONFIGURATION_SYNCED, synced)?;
    sidecar::settle(pass).await
}

/// The tunnel's id and how writing its connectors went, if the last full pass still vouches for both.
fn last_check(pass: &TunnelPass<'_>, hash: &str) -> Option<(String, Result<(), Failure>)> {
    let remembered = pass.context.tunnels.get(&pass.key);
    let id = pass.status.tunnel_id.clone().filter(|_| remembered.known.is_some())?;
    match remembered.connector_fault {
        Some((failure, then, at)) => (then == hash && at.elapsed() < CONNECTOR_RETRY).then_some((id, Err(failure))),
        None => {
            let is_current =
                pass.status.lifecycle_dependency_hash.as_deref() == Some(hash) && !until_full_pass(pass)?.is_zero();
            is_current.then_some((id, Ok(())))
        }
    }
}

fn until_full_pass(pass: &TunnelPass<'_>) -> Option<Duration> {
    let age = pass.context.now().duration_since(pass.status.last_full_reconcile_time.as_ref()?.0);
    Some(pass.context.intervals.full_resync.saturating_sub(age.unsigned_abs()))
}

/// Passes that other changes bring must not put off the next look at Cloudflare.
fn schedule_next_look(pass: &TunnelPass<'_>) {
    let Context { intervals, tunnels, queues, .. } = pass.context;
    let document = tunnels.get(&pass.key).expiry(intervals.resync).map(|expiry| expiry - Instant::now());
    let full = until_full_pass(pass).filter(|_| intervals.resync.is_some());
    let delay = document.into_iter().chain(full).filter(|delay| !delay.is_zero()).min();
    if let Some((queue, delay)) = queues.of(Kind::Tunnel).zip(delay) {
        queue.schedule(&pass.key, delay);
    }
}

/// The id in the status, if its claim is ours. That takes no call to Cloudflare.
async fn claimed_id(pass: &TunnelPass<'_>, session: &Session) -> Result<Option<String>, Failure> {
    let Some(id) = identity::recorded_id(pass, &session.account_id) else { return Ok(None) };
    let holder = identity::claim(pass, &session.account_id, id).holder(&pass.context.cluster).await?;
    Ok((holder == Holder::Us).then(|| id.to_owned()))
}

/// Changes with anything in the cluster that a full pass acts on.
fn dependency_hash(tunnel: &ObjectMeta, session: &Session, connector: &Connector) -> String {
    let credentials = (&session.account_id, &session.secret.uid, &session.secret.resource_version);
    sha256_hex(serde_json::json!([tunnel.uid, tunnel.generation, credentials, connector.versions()]).to_string())
}
