//! Takes due objects from the queues, runs their passes and schedules the next.

use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::api::{CloudflareAccessApplication, CloudflareAccessPolicy, CloudflareDns, CloudflareTunnel};
use flaregate_shared::model::kind::GATEWAY_GROUP;
use flaregate_shared::{Key, Kind};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{Instrument, debug, info_span};

use super::{Context, Failure, Next, Queue, lifecycle};
use crate::{gateway, planes};

pub const CONTROLLERS: &[Kind] = &[
    Kind::Tunnel,
    Kind::Dns,
    Kind::AccessPolicy,
    Kind::AccessApplication,
    Kind::ClassConfig,
    Kind::GatewayClass,
    Kind::Gateway,
    Kind::ListenerSet,
    Kind::HttpRoute,
    Kind::GrpcRoute,
    Kind::BackendTlsPolicy,
];
/// The kinds that may own a plane, whose table is delivered from a second queue.
pub const PLANE_OWNERS: [Kind; 3] = [Kind::Tunnel, Kind::ClassConfig, Kind::Gateway];
const WORKERS_PER_CONTROLLER: usize = 8;
/// Only passes that are under way together share a read of their zone, and most of their time goes on waiting for it.
const DNS_WORKERS: usize = 32;
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

fn reconcile<'a>(context: &'a Context, kind: Kind, key: &'a Key) -> BoxFuture<'a, Result<Next, Failure>> {
    match kind {
        Kind::Tunnel => lifecycle::reconcile::<CloudflareTunnel>(context, key).boxed(),
        Kind::Dns => lifecycle::reconcile::<CloudflareDns>(context, key).boxed(),
        Kind::AccessPolicy => lifecycle::reconcile::<CloudflareAccessPolicy>(context, key).boxed(),
        Kind::AccessApplication => lifecycle::reconcile::<CloudflareAccessApplication>(context, key).boxed(),
        Kind::ClassConfig => lifecycle::within_deadline(planes::shared::reconcile(context, key)).boxed(),
        _ if kind.group() == GATEWAY_GROUP => {
            lifecycle::within_deadline(gateway::reconcile(context, kind, key)).boxed()
        }
        _ => async { Ok(Next::OnChange) }.boxed(),
    }
}

/// Starts every controller's workers. They end after their current pass once `stop` is cancelled.
pub fn spawn(context: &Arc<Context>, stop: &CancellationToken) -> TaskTracker {
    let tracker = TaskTracker::new();
    let workers = |kind: &Kind| vec![*kind; if *kind == Kind::Dns { DNS_WORKERS } else { WORKERS_PER_CONTROLLER }];
    for kind in CONTROLLERS.iter().flat_map(workers) {
        let (context, stop) = (context.clone(), stop.clone());
        tracker.spawn(async move {
            let Some(queue) = context.queues.of(kind) else { return };
            while let Some(key) = stop.run_until_cancelled(queue.start()).await {
                run_pass(&context, kind, queue, &key).await;
            }
        });
    }
    for kind in PLANE_OWNERS.iter().flat_map(|kind| [*kind; WORKERS_PER_CONTROLLER]) {
        let (context, stop) = (context.clone(), stop.clone());
        tracker.spawn(async move {
            let Some(queue) = context.queues.deliveries_of(kind) else { return };
            while let Some(key) = stop.run_until_cancelled(queue.start()).await {
                run_delivery(&context, kind, queue, &key).await;
            }
        });
    }
    tracker.close();
    tracker
}

/// Runs the pass that `queue` has just started.
pub async fn run_pass(context: &Context, kind: Kind, queue: &Queue, key: &Key) {
    let started = Instant::now();
    let outcome = reconcile(context, kind, key).instrument(info_span!("pass", %kind, object = %key)).await;
    context.metrics.pass_ended(kind, went_well(&outcome), started.elapsed());
    debug!(%kind, object = %key, ?outcome, "pass ended");
    reschedule(context, queue, key, outcome);
}

/// Runs the delivery that `queue` has just started.
pub async fn run_delivery(context: &Context, kind: Kind, queue: &Queue, key: &Key) {
    let delivery = planes::delivery::reconcile(context, kind, key);
    let outcome = delivery.instrument(info_span!("delivery", %kind, object = %key)).await;
    debug!(%kind, object = %key, ?outcome, "delivery ended");
    reschedule(context, queue, key, outcome);
}

/// Waiting is not failing: a slow rollout must not lengthen the back-off of a later failure.
fn went_well(outcome: &Result<Next, Failure>) -> bool {
    outcome.as_ref().err().is_none_or(|failure| failure.is_wait)
}

fn reschedule(context: &Context, queue: &Queue, key: &Key, outcome: Result<Next, Failure>) {
    let failures = queue.finish(key, went_well(&outcome));
    let resync = context.intervals.resync;
    let delay = match outcome {
        Ok(Next::OnChange) => None,
        Ok(Next::Resync) => resync,
        Ok(Next::Within(limit)) | Err(Failure { is_wait: true, retry_after: Some(limit), .. }) => {
            Some(resync.map_or(limit, |resync| resync.min(limit)))
        }
        Err(failure) => Some(failure.retry_after.unwrap_or_else(|| backoff(failures))),
    };
    if let Some(delay) = delay {
        queue.schedule(key, delay);
    }
}

fn backoff(failures: u32) -> Duration {
    Duration::from_millis(500).saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_BACKOFF)
}
