//! Takes due objects from the queues, runs their passes and schedules the next.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{Instrument, debug, error, info_span};

use super::{Context, Next, Pass, Registration};
use crate::base::Failure;

pub(super) const PASS_DEADLINE: Duration = Duration::from_secs(120);
/// How much longer a pass may take to say in its object's status that it missed the deadline.
const TIME_TO_REPORT: Duration = Duration::from_secs(30);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// Starts every controller's workers. They end after their current pass once `stop` is cancelled.
pub fn spawn(context: &Arc<Context>, stop: &CancellationToken) -> TaskTracker {
    let tracker = TaskTracker::new();
    for registration in &context.controllers.all {
        for _ in 0..registration.workers {
            tracker.spawn(work(context.clone(), registration.clone(), stop.clone()));
        }
    }
    tracker.close();
    tracker
}

/// One worker. Every pass of every controller runs here.
pub async fn work(context: Arc<Context>, registration: Arc<Registration>, stop: CancellationToken) {
    let Registration { kind, name, controller, queue, .. } = &*registration;
    while let Some(key) = stop.run_until_cancelled(queue.start()).await {
        let (started, span) = (Instant::now(), info_span!("pass", controller = name, %kind, object = %key));
        let pass = Pass { queue: queue.clone(), ..Pass::new(&context, *kind, &key) };
        // A panic drops the pass just as the deadline does, and must not take the worker and the object with it.
        let run = AssertUnwindSafe(within(PASS_DEADLINE + TIME_TO_REPORT, controller.reconcile(pass))).catch_unwind();
        let outcome = run.instrument(span.clone()).await.unwrap_or_else(|panic| {
            (context.on_panic)(panic);
            error!(parent: &span, "the pass panicked, which is a bug; it will be tried again");
            Err(Failure::new("the pass panicked"))
        });
        debug!(parent: &span, ?outcome, "pass ended");

        // Waiting is not failing: a slow rollout must not lengthen the back-off of a later failure.
        let went_well = outcome.as_ref().err().is_none_or(|failure| failure.is_wait);
        context.metrics.pass_ended(name, went_well, started.elapsed());
        let failures = queue.finish(&key, went_well);
        if let Some(delay) = delay(outcome, failures, context.intervals.resync) {
            queue.schedule(&key, delay);
        }
    }
}

/// A pass that is cut off is like one that crashed, which every controller survives.
pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Failure::new(format!("the pass did not finish within {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

/// The time until the next pass, after `failures` in a row.
fn delay(outcome: Result<Next, Failure>, failures: u32, resync: Option<Duration>) -> Option<Duration> {
    let backoff = Duration::from_millis(500).saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_BACKOFF);
    match outcome {
        Ok(Next::OnChange) => None,
        Ok(Next::Resync) => resync,
        Ok(Next::Within(limit)) | Err(Failure { is_wait: true, retry_after: Some(limit), .. }) => {
            Some(resync.map_or(limit, |resync| resync.min(limit)))
        }
        Err(failure) => Some(failure.retry_after.unwrap_or(backoff)),
    }
}
