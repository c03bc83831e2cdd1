//! Keeps a CloudflareTunnel's document equal to its routes while its pass waits for a call about pods.
//!
//! Such a call can take half a minute, as when an admission webhook for Deployments is down, and an object has one pass
//! at a time. Cutting the call short instead would let a tenant who edits routes all day keep the pods from an update.

use std::time::Duration;

use flaregate_shared::api::CloudflareTunnel;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::pipeline::routes_of;
use crate::base::Failure;
use crate::cloudflare::TunnelApi;
use crate::connectors::Equipment;
use crate::control::ManagedPass;
use crate::control::pause::is_paused;
use crate::document::holder::Holder;

/// Calls about pods usually take less, and then the pass does everything once and in order.
const TICK: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(2);

pub struct Follower<'a> {
    /// It must be known to be ours.
    pub tunnel: &'a TunnelApi,
    pub equipment: Equipment,
    /// The document may differ from the routes already.
    pub is_behind: bool,
}

impl Follower<'_> {
    /// Fails only if the status cannot be saved, since later steps take its receipts for stored ones.
    pub async fn during<T>(
        mut self,
        pass: &mut ManagedPass<CloudflareTunnel>,
        work: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        let (ended, mut was_woken, mut has_run) = (CancellationToken::new(), false, false);
        let was_known = pass.memory.documents.knows(pass, &self.tunnel.id);
        let work = async {
            let _ends = ended.drop_guard_ref();
            work.await
        };
        let following = async {
            while ended.run_until_cancelled(sleep(TICK)).await.is_some() {
                let is_woken = pass.take_wake_up();
                if !(std::mem::take(&mut self.is_behind) || is_woken) {
                    continue;
                }
                (was_woken, has_run) = (was_woken || is_woken, true);
                if let Err(failure) = Box::pin(self.follow(pass)).await {
                    tracing::warn!(%failure, "the tunnel's configuration was not written while waiting for its pods");
                    pass.look_again(failure.retry_after.unwrap_or(RETRY));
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
            pass.start_over().await?;
        }
        Ok(outcome)
    }

    async fn follow(&self, pass: &mut ManagedPass<CloudflareTunnel>) -> Result<(), Failure> {
        pass.start_over().await?;
        let (owners, owner) = (pass.memory.clone(), pass.object.clone());
        let plan = owners.documents.plan(pass, self.tunnel, Some(routes_of(&owner, self.equipment))).await?;
        let is_paused = pass.context.cache.read().tunnel(&pass.key).is_some_and(|latest| is_paused(&latest.metadata));
        // Taking a tunnel over has more steps than this write.
        if is_paused || Holder::of(pass, &owner)?.predecessor().is_some() {
            return Ok(());
        }
        owners.publish(pass, self.tunnel, plan, self.equipment).await
    }
}
