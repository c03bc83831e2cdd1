//! Keeps a tunnel's ingress document equal to what its owner asks for.

mod comparison;
mod desired;
pub mod holder;
mod memory;
mod protection;
pub mod receipts;
mod uptake;

use std::sync::Arc;
use std::time::Duration;

pub use comparison::managed;
pub(crate) use desired::{Desired, Routes};
use flaregate_shared::Kind;
use flaregate_shared::api::AccessDependency;
use flaregate_shared::routing::{Document, PlaneId};
pub(crate) use protection::{
    AccessCheck, Clearance, OVERLAPPED, Protection, Protections, Published, RouteHost, UNAVAILABLE,
};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use self::comparison::{is_same, keeps_every_rule, replaced};
use self::holder::Holder;
use self::memory::Memory;
use crate::base::Failure;
use crate::cloudflare::{Error, LONGEST_FLIGHT, Priority, StoredDocument, TunnelApi, ingress_rules};
use crate::control::conditions::Verdict;
use crate::control::{Action, Change, Pass, Summary};
use crate::plane::{Omissions, ROUTES_LEFT_OUT, describe_left_out};

/// Every new version makes each connector rebuild all its connection pools.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Documents {
    pub access: Arc<dyn AccessCheck>,
    pub published: Arc<Published>,
    pub omissions: Arc<Omissions>,
    memory: Memory,
}

pub(crate) struct Plan {
    pub desired: Desired,
    /// What Cloudflare has. None if it was not asked, because what we remember will do.
    stored: Option<StoredDocument>,
    pub is_change: bool,
    /// The document is another cluster's until this write.
    is_takeover: bool,
    priority: Priority,
    /// The receipts that must be saved before the write, and those that stay after it.
    pub receipts: [Vec<AccessDependency>; 2],
    began: Instant,
}

impl Documents {
    pub fn new(access: Arc<dyn AccessCheck>) -> Self {
        Self {
            access,
            published: Arc::default(),
            omissions: Arc::new(Omissions::new("document")),
            memory: Memory::default(),
        }
    }

    /// Without `routes`, everything goes to the proxy.
    pub async fn plan(&self, pass: &Pass, tunnel: &TunnelApi, routes: Option<Routes<'_>>) -> Result<Plan, Failure> {
        let remembered = self.memory.get(pass, &tunnel.id);
        // Waiting before looking lets one write carry the whole of a burst.
        if let Some(last_write) = remembered.last_write {
            sleep_until(last_write + WRITE_INTERVAL).await;
        }
        let held = routes.as_ref().map(|routes| routes.stored_receipts().to_vec()).unwrap_or_default();
        let holder = routes.as_ref().map(|routes| Holder::of(pass, routes.tunnel)).transpose()?;
        let mut desired = match routes {
            Some(routes) => self.desired(pass, tunnel, routes).await?,
            None => Desired::all_to_proxy(),
        };
        holder.iter().for_each(|holder| holder.mark(&mut desired.document));
        let (began, document, wanted) = (Instant::now(), &desired.document, &desired.clearance.receipts);
        let is_fresh = remembered.expiry(pass.context.intervals.resync).is_none_or(|expiry| began < expiry);
        let known = remembered.known.as_ref().filter(|_| is_fresh).map(|(known, _)| &**known);
        let only_adds = known.is_some_and(|known| keeps_every_rule(known, document));
        let priority = if only_adds { Priority::Routine } else { Priority::Withdrawal };
        // Receipts change only on Cloudflare's word, never on what we remember. And a CloudflareTunnel looks
        // before it writes, since another cluster may have taken the tunnel over.
        let stored = match known {
            Some(known) if known == document && held == *wanted => None,
            Some(_) if holder.is_none() => None,
            // A withdrawal does not wait for a read that fails. Should it cross a move, the new owner repairs that.
            Some(known) if known != document && !only_adds => read(tunnel, priority).await.ok(),
            _ => Some(read(tunnel, priority).await?),
        };
        let is_takeover = match holder.as_ref().zip(stored.as_ref()) {
            Some((holder, stored)) => holder.may_replace(tunnel, &stored.config, document).await?,
            None => false,
        };
        let is_change = stored.as_ref().map_or(known != Some(document), |it| !is_same(&it.config, document));

        let both = receipts::during_write(&held, wanted);
        // A write that got no answer may still land, so its receipts stay until a read from after that time.
        let is_in_doubt = remembered.doubt_until.is_some_and(|until| began < until);
        let after = if is_in_doubt { both.clone() } else { wanted.clone() };
        let receipts = [if is_change { both } else { after.clone() }, after];
        Ok(Plan { desired, stored, is_change, is_takeover, priority, receipts, began })
    }

    async fn desired(&self, pass: &Pass, tunnel: &TunnelApi, mut routes: Routes<'_>) -> Result<Desired, Failure> {
        // Routes find their tunnel in the snapshot. Without it there, the document would lose them all.
        if pass.context.cache.read().tunnel(&pass.key).is_none_or(|it| it.metadata.uid != routes.tunnel.metadata.uid) {
            return Err(Failure::waiting("waiting for the operator's cache to hold this object", WRITE_INTERVAL));
        }
        if routes.has_ca_pool.is_none() {
            // Nothing is known of the pods, so the CA file stays named or unnamed, as it is.
            let stored = match self.memory.get(pass, &tunnel.id).known {
                Some((known, _)) => json!(*known),
                None => read(tunnel, Priority::Withdrawal).await?.config,
            };
            let stored = managed(&stored).unwrap_or_default();
            let rules = ingress_rules(&stored);
            routes.has_ca_pool = Some(rules.chain([&stored]).any(|it| it.pointer("/originRequest/caPool").is_some()));
        }
        let clearance = self.access.check(pass, tunnel, &routes).await;
        // Leaving routes out takes a while, and the lock holds up every watch.
        let copy = self.omissions.has_any(&PlaneId::Tunnel(routes.key())).then(|| pass.context.cache.read().clone());
        let mut desired = match copy {
            Some(snapshot) => Desired::of(&routes, clearance, &snapshot),
            None => Desired::of(&routes, clearance, &pass.context.cache.read()),
        };
        if desired.bystanders().next().is_some() {
            desired.keep_checks(&read(tunnel, Priority::Withdrawal).await?.config);
        }
        Ok(desired)
    }

    /// Makes the planned document the tunnel's. The plan's first receipts must have been saved.
    pub async fn apply(&self, pass: &Pass, tunnel: &TunnelApi, plan: &Plan) -> Result<(), Failure> {
        let (document, mut version) = (&plan.desired.document, plan.stored.as_ref().and_then(|it| it.version));
        if plan.is_change {
            version = self.write(pass, tunnel, document, plan.priority).await?;
            let [pending, _] = &plan.receipts;
            if !pending.is_empty() && !is_same(&read(tunnel, Priority::Withdrawal).await?.config, document) {
                return Err(Failure::new("Cloudflare does not return the configuration that was just written"));
            }
        }
        if plan.is_change || plan.stored.is_some() {
            let known = Some((Arc::new(document.clone()), plan.began));
            self.memory.update(pass, &tunnel.id, |it| (it.known, it.version) = (known, version));
        }
        if plan.is_takeover {
            self.memory.update(pass, &tunnel.id, |it| it.contested_until = Some(Instant::now() + LONGEST_FLIGHT));
        }
        // Passes that other changes bring must not put off the next look at Cloudflare.
        let expiry = self.memory.get(pass, &tunnel.id).expiry(pass.context.intervals.resync);
        expiry.into_iter().for_each(|expiry| pass.look_again(expiry - Instant::now()));
        Ok(())
    }

    async fn write(
        &self,
        pass: &Pass,
        TunnelApi { api, account, id }: &TunnelApi,
        document: &Document,
        priority: Priority,
    ) -> Result<Option<i64>, Failure> {
        // From here until the answer is in, the document may be either.
        let mut known = None;
        self.memory.update(pass, id, |remembered| known = remembered.known.take());
        let written = api.with_priority(priority).put_tunnel_document(account, id, document).await;
        self.memory.update(pass, id, |remembered| match (&written, Instant::now()) {
            // What a pass has just read, and found to differ, must not be remembered as in order.
            (Err(Error::Throttled { .. }), _) => remembered.known = known.filter(|(known, _)| **known != *document),
            (Err(Error::Unanswered { .. }), now) => {
                (remembered.last_write, remembered.doubt_until) = (Some(now), Some(now + LONGEST_FLIGHT));
            }
            (_, now) => remembered.last_write = Some(now),
        });
        let version = written?;
        tracing::info!(tunnel = id, rules = document.ingress.len(), "wrote the tunnel's configuration");
        Ok(version)
    }

    /// Tells routes and people what has been published, once its receipts are saved. It fails if that is a 503 for all.
    pub async fn announce(&self, pass: &Pass, desired: Desired) -> Result<(), Failure> {
        self.omissions.record(pass, &PlaneId::Tunnel(pass.key.clone()), &desired.left_out);
        self.published.announce(pass, desired.clearance).await;
        if let Some(note) = describe_left_out(&desired.left_out) {
            pass.warn(ROUTES_LEFT_OUT, &note).await;
        }
        if let Some(note) = &desired.h2c_warning {
            pass.warn("IncompatibleConnectorImage", note).await;
        }
        let fix = "Fix: move routes to another tunnel, or raise the limit";
        desired.excess.map_or(Ok(()), |excess| Err(Failure::new(format!("{}. {fix}", overloaded(&excess)))))
    }

    /// The condition that says whether the connectors have applied the document, once that is known.
    pub async fn uptake(&self, pass: &Pass, tunnel: &TunnelApi, pods: (Option<i64>, i32)) -> Option<Verdict> {
        let remembered = self.memory.get(pass, &tunnel.id);
        let mut uptake = remembered.uptake;
        uptake.follow(pass, tunnel, (remembered.version?, pods.0, pods.1)).await;
        let verdict = uptake.verdict.clone();
        self.memory.update(pass, &tunnel.id, |remembered| remembered.uptake = uptake);
        verdict
    }

    /// Whether the last read or write of the tunnel's document succeeded.
    pub fn knows(&self, pass: &Pass, tunnel_id: &str) -> bool {
        self.memory.get(pass, tunnel_id).known.is_some()
    }

    pub fn distrust(&self, pass: &Pass, tunnel_id: &str) {
        self.memory.update(pass, tunnel_id, |remembered| remembered.known = None);
    }

    pub fn distrust_all(&self) {
        self.memory.distrust_all();
    }

    pub fn forget(&self, pass: &Pass) {
        self.memory.forget(pass);
        pass.context.metrics.stale_connectors(pass.kind, &pass.key, None);
        if pass.kind == Kind::Tunnel {
            self.published.remove(&pass.key);
            self.omissions.forget(pass, &PlaneId::Tunnel(pass.key.clone()));
            self.access.forget(pass);
        }
    }
}

impl Plan {
    /// Carries a plan that was made before the tunnel was created over to that tunnel.
    pub fn assign(&mut self, tunnel_id: &str) {
        let unassigned = self.receipts.iter_mut().flatten().filter(|receipt| receipt.tunnel_id.is_empty());
        unassigned.for_each(|receipt| tunnel_id.clone_into(&mut receipt.tunnel_id));
    }

    pub fn summary(&self, name: &str, id: Option<&str>) -> Summary {
        let before = self.stored.as_ref().map(|stored| &stored.config).filter(|config| !config.is_null());
        let action = if before.is_some() { Action::Update } else { Action::Create };
        let Desired { document, clearance, excess, left_out, .. } = &self.desired;
        let write =
            Change::new(action, "configuration", name, id).between(before.and_then(replaced), Some(json!(document)));
        let problems = excess
            .as_deref()
            .map(overloaded)
            .into_iter()
            .chain(describe_left_out(left_out))
            .chain(clearance.protections.denials());
        Summary::new(self.is_change.then_some(write), problems)
    }
}

pub(crate) fn overloaded(excess: &str) -> String {
    format!("the whole tunnel answers 503, because it needs {excess}")
}

/// A tunnel that is yet to be created has none.
async fn read(TunnelApi { api, account, id }: &TunnelApi, priority: Priority) -> Result<StoredDocument, Error> {
    if id.is_empty() {
        Ok(StoredDocument::default())
    } else {
        api.with_priority(priority).stored_document(account, id).await
    }
}
