//! Keeps a CloudflareTunnel's document equal to its routes while its pass waits for a call about pods.
//!
//! Such a call can take half a minute, as when an admission webhook for Deployments is down, and an object has one pass
//! at a time. Only a change of the tunnel itself cuts the call short. If a change of routes did, a tenant who edits them
//! all day would keep the pods from an update.

use std::time::Duration;

use flaregate_shared::model::annotations::orphans;
use kube::api::ObjectMeta;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::pipeline::{TunnelPass, routes_of};
use crate::base::Failure;
use crate::cloudflare::TunnelApi;
use crate::connectors::Equipment;
use crate::control::pause::is_paused;
use crate::control::read_live;
use crate::document::holder::Holder;

/// Calls about pods usually take less, and then the pass does everything once and in order.
const TICK: Duration = Duration::from_millis(500);
/// Passes have a back-off of their own, which these tries come on top of.
const RETRY: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub struct Follower<'a> {
    /// It must be known to be ours.
    pub tunnel: &'a TunnelApi,
    pub equipment: Equipment,
}

/// What a look at the routes found of the tunnel's own object.
#[derive(PartialEq)]
enum Subject {
    Current,
    /// It has been edited or deleted since the pass began.
    Outdated,
}

impl Follower<'_> {
    /// Runs `work`. `is_behind` says that the document may differ from the routes already.
    pub async fn during<T>(
        self,
        pass: &mut TunnelPass,
        is_behind: bool,
        work: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        let (ended, mut was_woken, mut has_run) = (CancellationToken::new(), false, false);
        let was_known = pass.memory.documents.knows(pass, &self.tunnel.id);
        let work = async {
            let _ends = ended.drop_guard_ref();
            ended.run_until_cancelled(work).await
        };
        let following = async {
            let mut due = is_behind.then(Instant::now);
            while ended.run_until_cancelled(sleep(TICK)).await.is_some() {
                let is_woken = pass.take_wake_up();
                if !is_woken && due.is_none_or(|due| Instant::now() < due) {
                    continue;
                }
                (was_woken, has_run, due) = (was_woken || is_woken, true, None);
                match self.follow(pass).await {
                    Ok(Subject::Current) => {}
                    Ok(Subject::Outdated) => ended.cancel(),
                    Err(failure) => {
                        due = Some(Instant::now() + failure.retry_after.unwrap_or(RETRY));
                    }
                }
            }
        };
        let (outcome, ()) = tokio::join!(work, following);
        if was_woken {
            // The change may have been about more than the document.
            pass.look_again(Duration::ZERO);
        }
        if !was_known {
            // A known document would spare the tunnel the full pass that it is owed.
            pass.memory.documents.distrust(pass, &self.tunnel.id);
        }
        if has_run {
            // Later steps take the receipts in the object's status for saved ones.
            pass.start_over().await?;
        }
        outcome.ok_or_else(|| Failure::waiting("the object has changed, and its next pass follows", Duration::ZERO))
    }

    /// Writes the document once, if it differs. A failure is only logged, since the pass has its own to report.
    pub async fn once(self, pass: &mut TunnelPass) {
        _ = self.follow(pass).await;
    }

    async fn follow(self, pass: &mut TunnelPass) -> Result<Subject, Failure> {
        let followed = Box::pin(self.write(pass)).await;
        followed.inspect_err(|failure| tracing::warn!(%failure, "the tunnel's configuration is not as its routes ask"))
    }

    async fn write(self, pass: &mut TunnelPass) -> Result<Subject, Failure> {
        pass.start_over().await?;
        let (owners, owner) = (pass.memory.clone(), pass.object.clone());
        let plan = owners.documents.plan(pass, self.tunnel, Some(routes_of(&owner, self.equipment))).await;
        // After the routes, and not from the snapshot, which may have their changes before the tunnel's.
        let Some(live) = read_live(pass).await? else { return Ok(Subject::Outdated) };
        if is_paused(live.metadata()) {
            return Ok(Subject::Current);
        }
        if version(live.metadata()) != version(&owner.metadata) {
            return Ok(Subject::Outdated);
        }
        // Taking a tunnel over has more steps than this write.
        if Holder::of(pass, &owner)?.predecessor().is_none() {
            owners.publish(pass, self.tunnel, plan?, self.equipment).await?;
        }
        Ok(Subject::Current)
    }
}

/// Differs when a pass would do something else with the object.
fn version(metadata: &ObjectMeta) -> impl PartialEq {
    let is_orphaned = metadata.deletion_timestamp.as_ref().map(|_| orphans(metadata).ok());
    (&metadata.uid, metadata.generation, is_orphaned)
}
