//! What a pass does for all four of our kinds: the finalizer, the deadline, `Ready`, and saving the status.

use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::finding::summarize;
use flaregate_shared::model::annotations;
use flaregate_shared::{Key, Kind, Object, rules};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Resource;
use kube::api::ObjectMeta;
use serde::Serialize;
use serde_json::json;
use tracing::warn;

use super::conditions::{READY, Verdict};
use super::{Context, Failure, Pass};
use crate::cluster::{self, Verb};

const PASS_DEADLINE: Duration = Duration::from_secs(120);

/// When an object needs its next pass, if no change brings one sooner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    OnChange,
    Resync,
    /// At the next resync, and in any case within this time.
    Within(Duration),
}

/// A kind that stands for something at Cloudflare.
pub trait Managed: Resource + Send + Sync + Sized + 'static {
    type Status: Clone + Default + PartialEq + Serialize + Send + Sync;

    const KIND: Kind;
    /// The reason of `Ready` while it is true.
    const READY_REASON: &'static str = "ReconcileSuccess";
    const CLEANUP_RETRY: Duration = Duration::from_secs(15);
    /// From this long after the deletion, a failed cleanup counts as blocked.
    const CLEANUP_PATIENCE: Duration = Duration::from_secs(60);

    fn from_object(object: &Object) -> Option<&Arc<Self>>;
    fn stored_status(&self) -> Option<&Self::Status>;
    fn conditions(status: &mut Self::Status) -> &mut Vec<Condition>;
    fn observed_generation(status: &mut Self::Status) -> &mut Option<i64>;

    /// Makes Cloudflare match the object. The object is `Ready` if this succeeds, and else not, for the failure's reason.
    fn sync(pass: &mut Pass<'_, Self>) -> impl Future<Output = Result<Next, Failure>> + Send;

    /// Removes what the object made. The finalizer goes once this succeeds.
    fn clean_up(pass: &mut Pass<'_, Self>) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Drops what is remembered about an object that is gone.
    fn forget(_context: &Context, _key: &Key) {}
}

/// The items of [`Managed`] that only say where things are, for the variant of [`Object`] and [`Kind`] that is named.
macro_rules! stored_as {
    ($variant:ident, $status:ty) => {
        type Status = $status;

        const KIND: flaregate_shared::Kind = flaregate_shared::Kind::$variant;

        fn from_object(object: &flaregate_shared::Object) -> Option<&std::sync::Arc<Self>> {
            if let flaregate_shared::Object::$variant(typed) = object { Some(typed) } else { None }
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

pub(super) async fn reconcile<K: Managed>(context: &Context, key: &Key) -> Result<Next, Failure> {
    let outcome = run::<K>(context, key).await;
    outcome.inspect_err(|failure| warn!(%failure, "pass did not finish")).and_then(|recorded| recorded)
}

/// The outer error is one that could not be put into the status.
async fn run<K: Managed>(context: &Context, key: &Key) -> Result<Result<Next, Failure>, Failure> {
    let Some(object) = read(context, K::KIND, key).await? else {
        K::forget(context, key);
        context.metrics.forget(K::KIND, key);
        return Ok(Ok(Next::OnChange));
    };
    let Some(typed) = K::from_object(&object) else { return Ok(Ok(Next::OnChange)) };
    let mut pass = Pass::new(context, typed.clone());
    let metadata = object.metadata();
    let is_held = metadata.finalizers.iter().flatten().any(|name| Some(name.as_str()) == K::KIND.finalizer());

    let outcome = match (metadata.deletion_timestamp.is_some(), is_held) {
        (true, false) => return Ok(Ok(Next::OnChange)),
        (true, true) => match clean_up(&mut pass).await {
            Ok(()) => return release(context, K::KIND, key).await.map(|()| Ok(Next::OnChange)),
            Err(failure) => Err(failure),
        },
        (false, _) => {
            if !is_held {
                set_finalizer(context, K::KIND, metadata, true).await?;
            }
            sync(&mut pass, &object).await
        }
    };

    pass.set(match &outcome {
        Ok(_) => Verdict::holds(READY, K::READY_REASON),
        Err(failure) => Verdict::fails(READY, failure.reason.unwrap_or("Reconciling"), &failure.message),
    });
    *K::observed_generation(&mut pass.status) = metadata.generation;
    context.metrics.readiness(K::KIND, key, outcome.is_ok());
    if let Err(Failure { reason, message, is_wait: false, .. }) = &outcome {
        pass.warn(reason.unwrap_or("ReconcileFailed"), message).await;
    }
    pass.checkpoint().await?;
    Ok(outcome)
}

async fn read(context: &Context, kind: Kind, key: &Key) -> Result<Option<Object>, Failure> {
    let Some(json) = cluster::optional(context.cluster.call(&kind.resource(), key, Verb::Get).await)? else {
        return Ok(None);
    };
    match Object::decode(kind, &json) {
        Ok(object) => Ok(Some(object)),
        Err(error) => {
            let metadata = json.get("metadata").and_then(|metadata| serde_json::from_value(metadata.clone()).ok());
            let metadata: ObjectMeta = metadata.unwrap_or_default();
            if metadata.deletion_timestamp.is_some() && annotations::orphans(&metadata) == Ok(true) {
                set_finalizer(context, kind, &metadata, false).await?;
            }
            let note = format!("the object is ignored until this is corrected: {error}");
            context.events.emit((kind, &metadata), cluster::EventType::Warning, "Undecodable", &note).await;
            Ok(None)
        }
    }
}

async fn sync<K: Managed>(pass: &mut Pass<'_, K>, object: &Object) -> Result<Next, Failure> {
    let next = within_deadline(K::sync(pass)).await?;
    // What admission would refuse, but did not keep this pass from its work: a misspelt deletion policy, say.
    let refusals = rules::refusals(object, &pass.context.cache.read());
    if refusals.is_empty() { Ok(next) } else { Err(Failure::new(summarize(&refusals)).with_reason("InvalidSpec")) }
}

async fn clean_up<K: Managed>(pass: &mut Pass<'_, K>) -> Result<(), Failure> {
    let failure = match annotations::orphans(pass.object.meta()) {
        Ok(true) => return Ok(()),
        Ok(false) => match within_deadline(K::clean_up(pass)).await {
            Ok(()) => return Ok(()),
            Err(failure) => failure,
        },
        Err(misspelt) => {
            // Its connectors run on meanwhile, so what is withdrawn from their routes must still take effect.
            if K::KIND == Kind::Tunnel {
                let _ = within_deadline(K::sync(pass)).await;
            }
            misspelt.into()
        }
    };
    let pending =
        pass.object.meta().deletion_timestamp.as_ref().map(|since| pass.context.now().duration_since(since.0));
    let is_blocked =
        pending.is_some_and(|pending| pending.is_positive() && pending.unsigned_abs() >= K::CLEANUP_PATIENCE);
    let is_wait = failure.is_wait && !is_blocked;
    let way_out = if is_wait {
        ""
    } else {
        ". To give up and leave Cloudflare as it is, annotate with cfgate.io/deletion-policy=orphan"
    };
    Err(Failure {
        message: format!("{}{way_out}", failure.message),
        reason: Some(match (is_blocked, is_wait) {
            (true, _) => "CleanupBlocked",
            (false, true) => "Deleting",
            (false, false) => "CleanupFailed",
        }),
        retry_after: Some(failure.retry_after.unwrap_or(K::CLEANUP_RETRY)),
        is_wait,
        ..failure
    })
}

/// A pass that is cut off is like one that crashed, which every controller survives.
pub(super) async fn within_deadline<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Failure::new(format!("the pass did not finish within {PASS_DEADLINE:?}"));
    tokio::time::timeout(PASS_DEADLINE, work).await.map_err(late)?
}

async fn release(context: &Context, kind: Kind, key: &Key) -> Result<(), Failure> {
    // Read again, since the cleanup's own checkpoints have moved the version on.
    match read(context, kind, key).await? {
        Some(object) if object.metadata().deletion_timestamp.is_some() => {
            set_finalizer(context, kind, object.metadata(), false).await
        }
        _ => Ok(()),
    }
}

async fn set_finalizer(context: &Context, kind: Kind, metadata: &ObjectMeta, held: bool) -> Result<(), Failure> {
    let others =
        metadata.finalizers.iter().flatten().map(String::as_str).filter(|name| Some(*name) != kind.finalizer());
    let finalizers: Vec<&str> = others.chain(kind.finalizer().filter(|_| held)).collect();
    let patch = json!({"metadata": {"resourceVersion": metadata.resource_version, "finalizers": finalizers}});
    Ok(context.cluster.call(&kind.resource(), &Key::of(metadata), Verb::Merge(patch)).await.map(drop)?)
}
