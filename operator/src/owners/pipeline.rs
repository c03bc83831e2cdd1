//! From an owner's routes to its tunnel's document and pods. The proxy's table follows from the snapshot, in a pass of
//! its own that never calls Cloudflare.
//!
//! The document goes first, and nothing about pods can fail it or hold it up, since it may be withdrawing a route.
//!
//! Every connector obeys the one document, so that may name the proxy only while every pod has it. Switching on, it
//! waits for the pods. Switching off, they wait for it. `status.proxyInUse` is true while the document may name it.

use std::time::Duration;

use flaregate_shared::api::{AccessDependency, CloudflareTunnel};
use k8s_openapi::api::core::v1::Secret;
use secrecy::SecretString;

use super::Owners;
use super::follower::Follower;
use crate::base::Failure;
use crate::cloudflare::TunnelApi;
use crate::connectors::{Connectors, Equipment};
use crate::control::conditions::Verdict;
use crate::control::{ManagedPass, Pass, Summary};
use crate::document::{self, Routes};
use crate::plane::Layout;

/// Pods without the proxy are not watched.
const SWITCH_POLL: Duration = Duration::from_secs(2);

pub(super) type TunnelPass = ManagedPass<CloudflareTunnel>;

/// Only a CloudflareTunnel has routes in its document, and with them a status that must be saved around each write.
type Journal<'a> = Option<&'a mut TunnelPass>;

pub struct Plan {
    pub tunnel: TunnelApi,
    pub connectors: Connectors,
    document: Result<document::Plan, Failure>,
}

/// What is left of a plan once its document has been written, or has failed.
pub struct PodPlan {
    pub tunnel: TunnelApi,
    connectors: Connectors,
    document: Result<(), Failure>,
}

pub enum PodStep {
    /// Leaves the pods alone, with this outcome.
    Skip(Result<(), Failure>),
    /// With this connector token, or else with the one that Cloudflare gives.
    Apply(Option<SecretString>),
}

pub struct Outcome {
    pub document: Result<(), Failure>,
    pub pods: Result<(), Failure>,
    /// A wait, while the proxy is being switched on or off.
    pub switch: Result<(), Failure>,
    pub uptake: Option<Verdict>,
    pub connectors: Connectors,
}

impl Owners {
    /// With no CloudflareTunnel to give the `routes`, the document sends everything to the proxy.
    pub(super) async fn plan(
        &self,
        pass: &Pass,
        tunnel: TunnelApi,
        connectors: Connectors,
        routes: Option<&CloudflareTunnel>,
    ) -> Plan {
        let routes = routes.map(|owner| routes_of(owner, connectors.equipment()));
        Plan { document: self.documents.plan(pass, &tunnel, routes).await, tunnel, connectors }
    }

    pub(super) async fn apply_document(&self, pass: &Pass, plan: Plan, journal: Journal<'_>) -> PodPlan {
        let Plan { tunnel, connectors, document } = plan;
        let document = match (document, journal) {
            (Ok(plan), Some(owner)) => self.publish(owner, &tunnel, plan, connectors.equipment()).await,
            (Ok(plan), None) => self.documents.apply(pass, &tunnel, &plan).await,
            (Err(failure), _) => Err(failure),
        };
        PodPlan { tunnel, connectors, document }
    }

    /// Fails if the pass must end here, as when its object has changed meanwhile.
    pub(super) async fn apply_pods(
        &self,
        pass: &Pass,
        PodPlan { tunnel, mut connectors, document }: PodPlan,
        mut journal: Journal<'_>,
        step: PodStep,
    ) -> Result<Outcome, Failure> {
        let equipment = connectors.equipment();
        let step = match (&document, &journal) {
            // An existing tunnel's own document could lead its connectors anywhere in the cluster.
            (Err(failure), None) => PodStep::Skip(Err(failure.clone())),
            _ => step,
        };
        let tending = Box::pin(self.tend_pods(pass, &tunnel, &mut connectors, step));
        let (pods, uptake) = match journal.as_deref_mut() {
            Some(owner) => Follower { tunnel: &tunnel, equipment }.during(owner, document.is_err(), tending).await?,
            None => tending.await,
        };
        let switch = match journal.filter(|_| document.is_ok()) {
            Some(owner) => finish_switch(owner, &connectors.pods.layout).await,
            None => Ok(()),
        };
        Ok(Outcome { document, pods, switch, uptake, connectors })
    }

    /// How writing the pods went, and whether they have applied the document.
    async fn tend_pods(
        &self,
        pass: &Pass,
        tunnel: &TunnelApi,
        connectors: &mut Connectors,
        step: PodStep,
    ) -> (Result<(), Failure>, Option<Verdict>) {
        let written = match step {
            PodStep::Skip(outcome) => outcome,
            PodStep::Apply(Some(token)) => connectors.apply(pass, &self.options, async { Ok(token) }).await,
            PodStep::Apply(None) => {
                let token = async { Ok(tunnel.api.connector_token(&tunnel.account, &tunnel.id).await?) };
                connectors.apply(pass, &self.options, token).await
            }
        };
        let uptake = match connectors.rollout() {
            Ok(rollout) => self.documents.uptake(pass, tunnel, (rollout.generation, rollout.ready)).await,
            Err(_) => None,
        };
        (written, uptake)
    }

    pub(super) async fn publish(
        &self,
        pass: &mut TunnelPass,
        tunnel: &TunnelApi,
        mut plan: document::Plan,
        equipment: Equipment,
    ) -> Result<(), Failure> {
        let names_proxy = routes_of(&pass.object, equipment).is_proxied;
        pass.context.metrics.ingress_rules(&pass.key, plan.desired.rules);
        plan.assign(&tunnel.id);
        let [before, after] = plan.receipts.clone();
        save(pass, before, names_proxy).await?;
        self.documents.apply(pass, tunnel, &plan).await?;
        if plan.is_change || pass.status.last_sync_time.is_none() {
            pass.status.last_sync_time = Some(pass.time());
        }
        save(pass, after, names_proxy).await?;
        pass.status.connected_route_count = i32::try_from(plan.desired.routes).ok();
        self.documents.announce(pass, plan.desired).await
    }
}

impl Plan {
    /// Why there is no plan for the document.
    pub fn failure(&self) -> Option<&Failure> {
        self.document.as_ref().err()
    }

    pub fn summary(self, name: &str) -> Summary {
        let id = Some(self.tunnel.id.as_str()).filter(|id| !id.is_empty());
        self.document.map_or_else(Summary::from, |plan| plan.summary(name, id))
    }
}

pub(super) fn routes_of(tunnel: &CloudflareTunnel, equipment: Equipment) -> Routes<'_> {
    let is_proxied = tunnel.spec.is_proxied() && (tunnel.is_proxy_in_use() || equipment.proxy);
    Routes { tunnel, is_proxied, has_ca_pool: equipment.ca_pool }
}

async fn save(pass: &mut TunnelPass, receipts: Vec<AccessDependency>, names_proxy: bool) -> Result<(), Failure> {
    let in_use = names_proxy.then_some(true).or(pass.status.proxy_in_use);
    if (&pass.status.access_dependencies, pass.status.proxy_in_use) == (&receipts, in_use) {
        return Ok(());
    }
    (pass.status.access_dependencies, pass.status.proxy_in_use) = (receipts, in_use);
    pass.checkpoint().await
}

/// For when the document has been written.
async fn finish_switch(pass: &mut TunnelPass, layout: &Layout) -> Result<(), Failure> {
    let waiting = |message: &str, poll| Err(Failure::waiting(message, poll).with_reason("ProxySwitching"));
    match (pass.object.spec.is_proxied(), pass.status.proxy_in_use == Some(true)) {
        (true, false) => waiting("cloudflared goes on routing until every connector pod has the proxy", SWITCH_POLL),
        (false, true) => {
            pass.delete_own::<Secret>(&layout.stored_table()).await?;
            pass.status.proxy_in_use = None;
            waiting("cloudflared routes again, so the proxy is leaving the pods", Duration::ZERO)
        }
        _ => Ok(()),
    }
}
