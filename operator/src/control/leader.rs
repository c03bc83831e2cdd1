//! Leader election on a Lease, with the name and timings that cfgate uses, so that the two are never active together.
//!
//! Expiry is judged by how long this process has seen the Lease unchanged, never by the holder's clock.

use std::time::Duration;

use flaregate_shared::Key;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::ObjectMeta;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use crate::base::Fence;
use crate::cluster::{self, Cluster, Verb};

pub const LEASE_NAME: &str = "cfgate.io";
const LEASE_SECONDS: i32 = 15;
/// Five seconds short of the Lease, which is the time that calls in flight have to land before a successor starts.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(PartialEq)]
enum Attempt {
    Held,
    NotHeld,
    Failed,
    TimedOut,
}

pub struct Election {
    /// Not behind `fence`, which this opens.
    cluster: Cluster,
    fence: Fence,
    key: Key,
    identity: String,
    /// The version of the Lease last seen, and since when.
    observed: Option<(Option<String>, Instant)>,
    deadline: Instant,
    has_led: bool,
    /// The previous leader did not hand over, so calls of its own may still be on their way.
    pub was_seized: bool,
    /// The Lease was not to be had at the first attempt.
    pub has_waited: bool,
}

impl Election {
    pub fn new(cluster: Cluster, fence: Fence, namespace: &str, name: &str) -> Self {
        // A restarted pod has the same name, and must not take its earlier self's term for its own.
        let identity = format!("{name}_{:016x}", rand::random::<u64>());
        Self {
            cluster,
            fence,
            key: Key::new(namespace, LEASE_NAME),
            identity,
            observed: None,
            deadline: Instant::now(),
            has_led: false,
            was_seized: false,
            has_waited: false,
        }
    }

    /// Returns once this process leads.
    pub async fn acquire(&mut self) {
        info!(lease = %self.key, identity = self.identity, "waiting to lead");
        while self.attempt().await != Attempt::Held {
            self.has_waited = true;
            sleep(RETRY_PERIOD).await;
        }
        info!("leading");
    }

    /// Renews the Lease, and returns when leadership is lost. It is never regained: what we remember would be stale.
    ///
    /// While the API server is down, the fence closes by itself. If the Lease is still ours afterwards, nobody else has
    /// acted, so we go on and call `resumed`. That spares a restart, and the wait for our own Lease to expire.
    pub async fn hold(&mut self, resumed: impl Fn()) {
        self.has_led = true;
        loop {
            sleep(if self.fence.check().is_ok() { RETRY_PERIOD } else { RETRY_PERIOD / 4 }).await;
            let deadline = self.deadline;
            let attempt = self.attempt().await;
            let has_lapsed = Instant::now() >= deadline;
            match attempt {
                Attempt::Held if has_lapsed => resumed(),
                Attempt::NotHeld => return self.fence.close(),
                Attempt::TimedOut if has_lapsed => return self.fence.close(),
                Attempt::Held | Attempt::Failed | Attempt::TimedOut => {}
            }
        }
    }

    /// Lets a standby take over at once. Call it only when no pass is running.
    pub async fn release(&mut self) {
        self.fence.close();
        let vacate = async {
            let held =
                self.cluster.get::<Lease>(&self.key).await?.filter(|lease| holder(lease) == Some(&self.identity));
            let Some(mut lease) = held else { return Ok(()) };
            lease.spec.get_or_insert_default().holder_identity = None;
            self.cluster.typed::<Lease>(&self.key, Verb::Replace(json!(lease))).await.map(drop)
        };
        if !matches!(timeout(ATTEMPT_TIMEOUT, vacate).await, Ok(Ok(()))) {
            warn!("the Lease was not released, and will expire instead");
        }
    }

    async fn attempt(&mut self) -> Attempt {
        // The term counts from before the request, however long its answer takes.
        let began = Instant::now();
        match timeout(ATTEMPT_TIMEOUT, self.take_or_renew()).await {
            Ok(Ok(true)) => {
                self.deadline = began + RENEW_DEADLINE;
                self.fence.open_until(self.deadline);
                Attempt::Held
            }
            Ok(Ok(false)) => Attempt::NotHeld,
            Ok(Err(error)) => {
                warn!(%error, "the Lease was not written");
                Attempt::Failed
            }
            Err(_) => {
                warn!("the Lease request timed out");
                Attempt::TimedOut
            }
        }
    }

    async fn take_or_renew(&mut self) -> Result<bool, cluster::Error> {
        let current = self.cluster.get::<Lease>(&self.key).await?;
        // Once our term has lapsed, another may have led and left the Lease vacant, expired or deleted.
        if self.has_led && self.fence.check().is_err() && current.as_ref().and_then(holder) != Some(&self.identity) {
            return Ok(false);
        }
        let Some(current) = current else {
            // A deleted Lease may have had a holder who has not noticed yet.
            if self.observed.is_some()
                && self.fence.check().is_err()
                && self.unchanged_for(None) < seconds(LEASE_SECONDS)
            {
                return Ok(false);
            }
            let metadata = ObjectMeta { name: Some(LEASE_NAME.to_owned()), ..ObjectMeta::default() };
            let lease = self.as_ours(Lease { metadata, spec: None });
            return self.cluster.typed::<Lease>(&self.key, Verb::Create(json!(lease))).await.map(|_| true);
        };
        let term = current.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(LEASE_SECONDS);
        let expired = self.unchanged_for(current.metadata.resource_version.clone()) >= seconds(term);
        let is_anothers = holder(&current).is_some_and(|holder| *holder != self.identity);
        if is_anothers && !expired {
            return Ok(false);
        }
        self.was_seized |= is_anothers;
        // The version just read goes along, so of two candidates only one can win.
        self.cluster.typed::<Lease>(&self.key, Verb::Replace(json!(self.as_ours(current)))).await.map(|_| true)
    }

    fn unchanged_for(&mut self, version: Option<String>) -> Duration {
        self.observed.take_if(|(seen, _)| *seen != version);
        self.observed.get_or_insert((version, Instant::now())).1.elapsed()
    }

    fn as_ours(&self, lease: Lease) -> Lease {
        let now = Some(MicroTime(jiff::Timestamp::now()));
        let is_renewal = holder(&lease) == Some(&self.identity);
        let spec = lease.spec.unwrap_or_default();
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS),
            acquire_time: if is_renewal { spec.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(
                spec.lease_transitions.map_or(0, |count| count.saturating_add((!is_renewal).into())),
            ),
            ..LeaseSpec::default()
        };
        Lease { metadata: lease.metadata, spec: Some(spec) }
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}

fn seconds(count: i32) -> Duration {
    Duration::from_secs(count.unsigned_abs().into())
}
