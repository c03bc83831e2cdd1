//! CloudflareTunnel: the tunnel at Cloudflare, its connectors, and its ingress document.
//!
//! A full pass checks all three. Between full passes, and while nothing that they read has changed, a cheap pass only
//! keeps the document current, which is all that a change of routes needs.

pub mod cleanup;
pub mod configuration;
pub mod connector;
pub mod identity;

use std::sync::Arc;
use std::time::Duration;

pub use configuration::Memory;
use flaregate_shared::api::{CloudflareTunnel, CloudflareTunnelStatus};
use flaregate_shared::credentials::Credentials;
use flaregate_shared::{Key, Kind, Object};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::ObjectMeta;

use self::connector::Connector;
use crate::cloudflare::Api;
use crate::control::{CREDENTIALS_VALID, ConditionType, Context, Failure, Managed, Next, Pass, Session};
use crate::planes::sidecar;
use crate::{access, sha256_hex};

const TUNNEL_READY: ConditionType = ConditionType::new("TunnelReady", "TunnelError");
const CONFIGURATION_SYNCED: ConditionType = ConditionType::new("ConfigurationSynced", "ConfigSyncError");
const DEPLOYED: ConditionType =
    ConditionType { name: "CloudflaredDeployed", true_reason: "DeploymentReady", false_reason: "DeploymentError" };

type TunnelPass<'a> = Pass<'a, CloudflareTunnel>;

/// A tunnel that is ours, and the means to reach it.
#[derive(Clone)]
pub struct Remote {
    pub api: Api,
    pub account: String,
    pub id: String,
}

impl Managed for CloudflareTunnel {
    type Status = CloudflareTunnelStatus;

    const KIND: Kind = Kind::Tunnel;
    const READY_REASON: &'static str = "TunnelOperational";
    const CLEANUP_RETRY: Duration = Duration::from_secs(10);
    const CLEANUP_PATIENCE: Duration = Duration::from_secs(120);

    fn from_object(object: &Object) -> Option<&Arc<Self>> {
        if let Object::Tunnel(tunnel) = object { Some(tunnel) } else { None }
    }

    fn stored_status(&self) -> Option<&Self::Status> {
        self.status.as_ref()
    }

    fn conditions(status: &mut Self::Status) -> &mut Vec<Condition> {
        &mut status.conditions
    }

    fn observed_generation(status: &mut Self::Status) -> &mut Option<i64> {
        &mut status.observed_generation
    }

    async fn sync(pass: &mut TunnelPass<'_>) -> Result<Next, Failure> {
        let session = connect(pass).await;
        let session = pass.record(CREDENTIALS_VALID, session)?;

        let mut connector = Connector::observe(pass).await?;
        let established = established_id(pass, &session, &connector);
        let is_full = established.is_none();
        let id = match established {
            Some(id) => id,
            None => {
                pass.context.tunnels.distrust(&pass.key);
                let ensured = identity::ensure(pass, &session).await;
                pass.record(TUNNEL_READY, ensured)?
            }
        };
        let remote = Remote { api: session.api.clone(), account: session.account_id.clone(), id };

        // Trouble with the connectors must not hold the document back: it may be withdrawing something.
        let deployed = if is_full { connector.apply(pass, &remote).await } else { Ok(()) };
        connector.switch_to_proxy(pass).await?;
        let synced = configuration::sync(pass, &remote, connector.mounts_ca_pool()).await;
        let switched = if synced.is_ok() { sidecar::settle(pass).await } else { Ok(()) };
        let synced = pass.record(CONFIGURATION_SYNCED, synced);
        if deployed.is_err() || synced.is_err() {
            pass.status.lifecycle_dependency_hash = None;
        } else if is_full {
            pass.status.lifecycle_dependency_hash = Some(dependency_hash(&pass.object.metadata, &session, &connector));
            pass.status.last_full_reconcile_time = Some(pass.time());
        }

        let rollout = connector.rollout();
        (pass.status.replicas, pass.status.ready_replicas) = (Some(rollout.existing), Some(rollout.ready));
        let running = pass.record(DEPLOYED, deployed.and(rollout.completion));
        synced.and(switched).and(running).map(|()| Next::Resync)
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

/// The tunnel's id, if the last full pass still vouches for it.
fn established_id(pass: &TunnelPass<'_>, session: &Session, connector: &Connector) -> Option<String> {
    let status = &pass.status;
    let age = pass.context.now().duration_since(status.last_full_reconcile_time.as_ref()?.0);
    let is_current = age.unsigned_abs() < pass.context.intervals.full_resync
        && pass.context.tunnels.knows(&pass.key)
        && status.lifecycle_dependency_hash == Some(dependency_hash(&pass.object.metadata, session, connector));
    status.tunnel_id.clone().filter(|_| is_current)
}

/// Changes with anything in the cluster that a full pass acts on.
fn dependency_hash(tunnel: &ObjectMeta, session: &Session, connector: &Connector) -> String {
    let credentials = (&session.account_id, &session.secret.uid, &session.secret.resource_version);
    sha256_hex(serde_json::json!([tunnel.uid, tunnel.generation, credentials, connector.versions()]).to_string())
}
