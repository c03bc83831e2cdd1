//! The controller of a kind that stands for something at Cloudflare: its finalizer, `Ready`, and saving its status.

use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::finding::summarize;
use flaregate_shared::model::annotations;
use flaregate_shared::{Kind, Object, rules};
use futures::future::BoxFuture;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Resource;
use kube::api::ObjectMeta;
use serde::Serialize;
use tracing::warn;

use super::conditions::{self, READY, Verdict};
use super::pause::{self, PAUSED, is_paused};
use super::workers::{PASS_DEADLINE, within};
use super::{Controller, ManagedPass, Next, Pass, Summary};
use crate::base::Failure;
use crate::cluster::{self, EventType, Verb};

/// Planning reads, and may set conditions in the pass's copy of the status. Only applying and removing write.
pub trait Managed: Resource + Send + Sync + Sized + 'static {
    type Status: Clone + Default + PartialEq + Serialize + Send + Sync;
    /// What the passes of this kind share. All of it can be lost.
    type Memory: Send + Sync;
    type Plan: Into<Summary> + Send;
    type Removal: Into<Summary> + Send;

    const KIND: Kind;
    /// The reason of `Ready` while it is true.
    const READY_REASON: &'static str = "ReconcileSuccess";
    const CLEANUP_RETRY: Duration = Duration::from_secs(15);
    /// From this long after the deletion, a failed cleanup counts as blocked.
    const CLEANUP_PATIENCE: Duration = Duration::from_secs(60);
    /// Whether it carries traffic, and so has to follow changes while its deletion cannot begin.
    const SERVES_UNTIL_REMOVED: bool = false;

    fn from_object(object: &Object) -> Option<&Arc<Self>>;
    fn with_status(&self, status: Self::Status) -> Object;
    fn stored_status(&self) -> Option<&Self::Status>;
    fn conditions(status: &mut Self::Status) -> &mut Vec<Condition>;
    fn observed_generation(status: &mut Self::Status) -> &mut Option<i64>;

    fn plan(pass: &mut ManagedPass<Self>) -> impl Future<Output = Result<Self::Plan, Failure>> + Send;

    /// The object is `Ready` if this succeeds, and else not, for the failure's reason.
    fn apply(pass: &mut ManagedPass<Self>, plan: Self::Plan) -> impl Future<Output = Result<Next, Failure>> + Send;

    /// Makes Cloudflare match the object. A kind replaces this only for writes that cannot wait for all of its reads.
    fn sync(pass: &mut ManagedPass<Self>) -> impl Future<Output = Result<Next, Failure>> + Send {
        async {
            // These futures are large, and an unoptimised build copies them through the stack of every caller.
            let plan = Box::pin(Self::plan(pass)).await?;
            Box::pin(Self::apply(pass, plan)).await
        }
    }

    /// Puts into the status what the plans of other objects read of it, once this plan is being applied.
    fn project(_pass: &mut ManagedPass<Self>, _plan: &Self::Plan) {}

    /// None if the object never made anything.
    fn plan_removal(pass: &ManagedPass<Self>) -> impl Future<Output = Result<Option<Self::Removal>, Failure>> + Send;

    /// The finalizer goes once this succeeds.
    fn remove(pass: &mut ManagedPass<Self>, plan: Self::Removal) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Drops what is remembered about an object that is gone.
    fn forget(_memory: &Self::Memory, _pass: &Pass) {}

    /// See [`Controller::distrust`].
    fn distrust(_memory: &Self::Memory) {}
}

/// The items of [`Managed`] that only say where things are, for the variant of [`Object`] and [`Kind`] that is named.
macro_rules! stored_as {
    ($variant:ident, $status:ty) => {
        type Status = $status;

        const KIND: flaregate_shared::Kind = flaregate_shared::Kind::$variant;

        fn from_object(object: &flaregate_shared::Object) -> Option<&std::sync::Arc<Self>> {
            if let flaregate_shared::Object::$variant(typed) = object { Some(typed) } else { None }
        }

        fn with_status(&self, status: $status) -> flaregate_shared::Object {
            flaregate_shared::Object::$variant(Self { status: Some(status), ..self.clone() }.into())
        }

        fn stored_status(&self) -> Option<&$status> {
            self.status.as_ref()
        }

        fn conditions(status: &mut $status) -> &mut Vec<k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition> {
            &mut status.conditions
        }

        fn observed_generation(status: &mut $status) -> &mut Option<i64> {
            &mut status.observed_generation
        }
    };
}
pub(crate) use stored_as;

pub struct Lifecycle<K: Managed>(pub Arc<K::Memory>);

impl<K: Managed> Controller for Lifecycle<K> {
    fn reconcile(&self, pass: Pass) -> BoxFuture<'_, Result<Next, Failure>> {
        Box::pin(async { self.run(pass).await.inspect_err(|failure| warn!(%failure, "pass did not finish"))? })
    }

    fn summarize(&self, pass: Pass) -> BoxFuture<'_, Result<Summary, Failure>> {
        Box::pin(async {
            let Some(mut pass) = ManagedPass::<K>::new(pass, &self.0) else { return Ok(Summary::default()) };
            let is_paused = is_paused(pass.object.meta());
            if pass.object.meta().deletion_timestamp.is_some() {
                let removal = plan_removal(&pass).await.map(|plan| plan.map(Into::into).unwrap_or_default());
                return if is_paused { Ok(Summary::paused(removal)) } else { removal };
            }
            let plan = K::plan(&mut pass).await;
            if is_paused {
                return Ok(Summary::paused(plan.map(Into::into)));
            }
            let plan = plan?;
            K::project(&mut pass, &plan);
            pass.context.cache.write().insert(pass.object.with_status(pass.status.clone()));
            Ok(plan.into())
        })
    }

    fn distrust(&self) {
        K::distrust(&self.0);
    }
}

impl<K: Managed> Lifecycle<K> {
    /// The outer error is one that could not be put into the status.
    async fn run(&self, mut pass: Pass) -> Result<Result<Next, Failure>, Failure> {
        // The snapshot's status may lack our own last write.
        pass.subject = read_live(&pass).await?;
        let Some((object, mut pass)) = pass.subject.clone().zip(ManagedPass::<K>::new(pass.clone(), &self.0)) else {
            K::forget(&self.0, &pass);
            pass.context.metrics.forget(K::KIND, &pass.key);
            return Ok(Ok(Next::OnChange));
        };
        let metadata = object.metadata();
        // Orphaning writes nothing to Cloudflare, so a pause need not hold it up.
        let is_orphaned = metadata.deletion_timestamp.is_some() && annotations::orphans(metadata) == Ok(true);
        pass.context.metrics.paused(K::KIND, &pass.key, is_paused(metadata));
        if is_paused(metadata) && !is_orphaned {
            return stand_still(&mut pass).await.map(Ok);
        }
        if K::conditions(&mut pass.status).extract_if(.., |condition| condition.type_ == PAUSED).count() > 0 {
            K::distrust(&self.0);
            pass.inform("Resumed", &format!("resumed at {}", pass.time().0)).await;
        }
        let outcome = if metadata.deletion_timestamp.is_none() {
            hold(&pass, metadata, true).await?;
            let next = within(PASS_DEADLINE, K::sync(&mut pass)).await;
            next.and_then(|next| require_admissible(&pass, &object).map(|()| next))
        } else if !cluster::has_finalizer(metadata, K::KIND.finalizer()) {
            return Ok(Ok(Next::OnChange));
        } else if let Err(failure) = within(PASS_DEADLINE, clean_up(&mut pass)).await {
            Err(explain_cleanup(&pass, failure))
        } else {
            // Read again, since the cleanup's own checkpoints have moved the version on.
            if let Some(object) = read_live(&pass).await?.filter(|it| it.metadata().deletion_timestamp.is_some()) {
                hold(&pass, object.metadata(), false).await?;
            }
            return Ok(Ok(Next::OnChange));
        };

        pass.set(match &outcome {
            Ok(_) => Verdict::holds(READY, K::READY_REASON),
            Err(failure) => Verdict::fails(READY, failure.reason.unwrap_or("Reconciling"), &failure.message),
        });
        *K::observed_generation(&mut pass.status) = metadata.generation;
        pass.context.metrics.readiness(K::KIND, &pass.key, outcome.is_ok());
        if let Err(Failure { reason, message, is_wait: false, .. }) = &outcome {
            pass.warn(reason.unwrap_or("ReconcileFailed"), message).await;
        }
        pass.checkpoint().await?;
        Ok(outcome)
    }
}

/// The pass over a paused object. `Ready` stays as it is, so that what relies on the object goes on.
async fn stand_still<K: Managed>(pass: &mut ManagedPass<K>) -> Result<Next, Failure> {
    let object = pass.object.clone();
    if object.meta().deletion_timestamp.is_none() {
        hold(pass, object.meta(), true).await?;
    }
    let was_ready = conditions::find(K::conditions(&mut pass.status), READY).is_some_and(|it| it.status == "True");
    pass.context.metrics.readiness(K::KIND, &pass.key, was_ready);
    pass.set(pause::verdict(object.meta()));
    pass.checkpoint().await.map(|()| Next::OnChange)
}

/// Fails on what admission would refuse, but did not keep the pass from its work: a misspelt deletion policy, say.
fn require_admissible(pass: &Pass, object: &Object) -> Result<(), Failure> {
    let refusals = rules::refusals(object, &pass.context.cache.read());
    if refusals.is_empty() { Ok(()) } else { Err(Failure::new(summarize(&refusals)).with_reason("InvalidSpec")) }
}

async fn plan_removal<K: Managed>(pass: &ManagedPass<K>) -> Result<Option<K::Removal>, Failure> {
    if annotations::orphans(pass.object.meta())? {
        return Ok(None);
    }
    if goes_with_a_crd(pass, pass.object.meta()).await? {
        warn!("the object goes with its CRD or its owner's, so what it has at Cloudflare is left there");
        return Ok(None);
    }
    Box::pin(K::plan_removal(pass)).await
}

/// A deletion that began before the CRD's was meant, and is carried through.
async fn goes_with_a_crd(pass: &Pass, metadata: &ObjectMeta) -> Result<bool, Failure> {
    let owners = metadata
        .owner_references
        .iter()
        .flatten()
        .filter_map(|owner| Kind::from_group_kind(owner.api_version.split_once('/')?.0, &owner.kind));
    let deleted = metadata.deletion_timestamp.as_ref().map(|time| time.0);
    for kind in Vec::from_iter(owners.chain([pass.kind])) {
        if pass.context.cluster.uninstalled_since(kind).await?.is_some_and(|since| Some(since) <= deleted) {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn clean_up<K: Managed>(pass: &mut ManagedPass<K>) -> Result<(), Failure> {
    if K::SERVES_UNTIL_REMOVED && annotations::orphans(pass.object.meta()).is_err() {
        // Its outcome is in its conditions.
        let _ = K::sync(pass).await;
    }
    match plan_removal(pass).await? {
        Some(plan) => Box::pin(K::remove(pass, plan)).await,
        None => Ok(()),
    }
}

fn explain_cleanup<K: Managed>(pass: &ManagedPass<K>, failure: Failure) -> Failure {
    let is_blocked = pass.is_cleanup_overdue();
    let retry_after = Some(failure.retry_after.unwrap_or(K::CLEANUP_RETRY));
    if failure.is_wait && !is_blocked {
        return Failure { retry_after, ..failure.with_reason("Deleting") };
    }
    let way_out = "To give up and leave Cloudflare as it is, annotate with cfgate.io/deletion-policy=orphan";
    let reason = Some(if is_blocked { "CleanupBlocked" } else { "CleanupFailed" });
    Failure { message: format!("{}. {way_out}", failure.message), reason, retry_after, is_wait: false, ..failure }
}

/// The object of the pass, as the API server has it now.
pub async fn read_live(pass: &Pass) -> Result<Option<Object>, Failure> {
    let answer = pass.context.cluster.call(&pass.kind.resource(), &pass.key, Verb::Get).await;
    let Some(json) = cluster::optional(answer)? else { return Ok(None) };
    let error = match Object::decode(pass.kind, &json) {
        Ok(object) => return Ok(Some(object)),
        Err(error) => error,
    };
    let metadata = json.get("metadata").and_then(|metadata| serde_json::from_value(metadata.clone()).ok());
    let metadata: ObjectMeta = metadata.unwrap_or_default();
    if metadata.deletion_timestamp.is_some() && annotations::orphans(&metadata) == Ok(true) {
        hold(pass, &metadata, false).await?;
    }
    let note = format!("the object is ignored until this is corrected: {error}");
    pass.context.events.emit((pass.kind, &metadata), EventType::Warning, "Undecodable", &note).await;
    Ok(None)
}

async fn hold(pass: &Pass, metadata: &ObjectMeta, is_held: bool) -> Result<(), Failure> {
    Ok(pass.context.cluster.set_finalizer(pass.kind, metadata, pass.kind.finalizer(), is_held).await?)
}
