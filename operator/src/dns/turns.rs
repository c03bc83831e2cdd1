//! Large objects take turns, since a pass holds several kilobytes for each hostname.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// The hostnames of all the large objects' passes together.
const HOSTNAMES_AT_ONCE: u32 = 2000;
/// An object with no more than this never waits.
const FEW_HOSTNAMES: u32 = 100;
/// A pass that waits for Cloudflare must not stop another tenant's, even if that costs memory.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

pub(super) struct Turns(Arc<Semaphore>);

pub(super) type Turn = Option<OwnedSemaphorePermit>;

impl Default for Turns {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(HOSTNAMES_AT_ONCE as usize)))
    }
}

impl Turns {
    pub(super) async fn take(&self, hostnames: usize) -> Turn {
        let share = u32::try_from(hostnames).unwrap_or(u32::MAX).min(HOSTNAMES_AT_ONCE);
        if share <= FEW_HOSTNAMES {
            return None;
        }
        timeout(LONGEST_WAIT, self.0.clone().acquire_many_owned(share)).await.ok()?.ok()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_pass_that_is_stuck_delays_large_objects_a_little_and_small_ones_not_at_all() {
        let turns = Turns::default();
        let wait = async |hostnames| {
            let began = Instant::now();
            turns.take(hostnames).await;
            began.elapsed()
        };
        let stuck = [turns.take(1000).await, turns.take(1000).await];
        assert_eq!([wait(100).await, wait(101).await], [Duration::ZERO, LONGEST_WAIT]);
        drop(stuck);
        assert_eq!(wait(5000).await, Duration::ZERO);
    }
}
