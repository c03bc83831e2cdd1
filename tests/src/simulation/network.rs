//! What lies between the operator and the world: delays, lost calls, and the moments at which it crashes.
//!
//! Every call to Cloudflare or Kubernetes has two boundaries, one before it takes effect and one after.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use flaregate_operator::cloudflare::Transport;
use flaregate_operator::cluster::{Store, StoreError, Verb};
use flaregate_shared::Key;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Method, Request, Response};
use kube::api::ApiResource;
use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;
use tokio::sync::Notify;

use super::Cluster;
use crate::cloudflare::{Cloudflare, Fault, Outcome};

const FAULTS: [Fault; 7] = [
    Fault::LoseRequest,
    Fault::LoseAnswer,
    Fault::AppliedThenStatus(502),
    Fault::Status(500),
    Fault::Html(503),
    Fault::TooManyRequests { retry_after: Some(7) },
    Fault::TooManyRequests { retry_after: Some(1) },
];
const LONGEST_DELAY_MS: u64 = 20;
const POD_KINDS: [&str; 3] = ["Deployment", "Pod", "PodDisruptionBudget"];

/// The chance of each mishap, from 0 to 1.
#[derive(Clone, Copy, Debug, Default)]
pub struct Chaos {
    /// At each boundary.
    pub crash: f64,
    /// For each call: it or its answer is lost, or the answer is a 429 or a 5xx.
    pub cloudflare_fault: f64,
    /// For each write: it gets no answer, and lands after some later call.
    pub late_write: f64,
    /// For each call: it fails, before or after taking effect.
    pub kubernetes_fault: f64,
    /// For each change: the operator's watch holds it back for up to a second, and all that follow it.
    pub watch_lag: f64,
    /// For each call about a tunnel's Deployment, pods or disruption budget: it takes up to four seconds.
    pub slow_pods: f64,
}

/// What the API server does with calls about one kind.
#[derive(Clone, Copy, Debug)]
pub enum Outage {
    Refuses(&'static str),
    NeverAnswers(&'static str),
    /// As when an admission webhook is slow.
    DelaysWrites(&'static str, Duration),
}

pub(super) type Hook = Box<dyn FnMut(&Method, &str) + Send>;

/// Outlives the operator's crashes.
pub(super) struct Network {
    cloudflare: Cloudflare,
    cluster: Cluster,
    pub weather: Mutex<Weather>,
    pub hooks: Mutex<Vec<Hook>>,
}

pub(super) struct Weather {
    pub rng: SmallRng,
    pub chaos: Chaos,
    pub boundaries: usize,
    pub crash_at: Option<usize>,
    /// How many more writes take effect before a crash.
    pub writes_to_crash: Option<usize>,
    pub outage: Option<Outage>,
    late: Vec<Request<Bytes>>,
}

/// The network as one run of the operator has it.
pub(super) struct Link {
    pub network: Arc<Network>,
    has_crashed: AtomicBool,
    pub crashed: Notify,
}

impl Network {
    pub fn new(seed: u64, cloudflare: Cloudflare, cluster: Cluster) -> Self {
        let rng = SmallRng::seed_from_u64(seed);
        let weather = Weather {
            rng,
            chaos: Chaos::default(),
            boundaries: 0,
            crash_at: None,
            writes_to_crash: None,
            outage: None,
            late: Vec::new(),
        };
        Self { cloudflare, cluster, weather: Mutex::new(weather), hooks: Mutex::default() }
    }

    pub(crate) fn happens(&self, chance: impl FnOnce(&Chaos) -> f64) -> bool {
        let Weather { rng, chaos, .. } = &mut *self.weather.lock();
        let chance = chance(chaos);
        chance > 0.0 && rng.random_bool(chance)
    }

    pub fn delay(&self, longest_ms: u64) -> Duration {
        Duration::from_millis(self.weather.lock().rng.random_range(1..=longest_ms))
    }

    pub(crate) fn land_late_writes(&self) {
        let late = std::mem::take(&mut self.weather.lock().late);
        late.into_iter().for_each(|request| drop(self.deliver(request)));
    }

    fn count_write(&self) {
        let mut weather = self.weather.lock();
        weather.writes_to_crash = weather.writes_to_crash.and_then(|left| left.checked_sub(1));
        if weather.writes_to_crash == Some(0) {
            weather.crash_at = Some(weather.boundaries + 1);
        }
    }

    fn deliver(&self, request: Request<Bytes>) -> Outcome {
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let outcome = self.cloudflare.handle(request);
        self.hooks.lock().iter_mut().for_each(|hook| hook(&method, uri.path()));
        outcome
    }

    fn exchange(&self, request: Request<Bytes>) -> Outcome {
        if request.method() != Method::GET && self.happens(|chaos| chaos.late_write) {
            self.weather.lock().late.push(request);
            return Outcome::Dropped;
        }
        if self.happens(|chaos| chaos.cloudflare_fault) {
            let fault = FAULTS[self.weather.lock().rng.random_range(..FAULTS.len())];
            self.cloudflare.when_calling("").once(fault);
        }
        let outcome = self.deliver(request);
        if self.happens(|_| 0.5) {
            self.land_late_writes();
        }
        outcome
    }
}

impl Link {
    pub fn new(network: Arc<Network>) -> Self {
        Self { network, has_crashed: AtomicBool::new(false), crashed: Notify::new() }
    }

    /// Never returns once the operator has crashed, here or in another of its passes.
    async fn boundary(&self) {
        let is_planned = {
            let mut weather = self.network.weather.lock();
            weather.boundaries += 1;
            weather.crash_at == Some(weather.boundaries)
        };
        if is_planned || self.network.happens(|chaos| chaos.crash) {
            self.has_crashed.store(true, Ordering::SeqCst);
            self.crashed.notify_one();
        }
        if self.has_crashed.load(Ordering::SeqCst) {
            std::future::pending::<()>().await;
        }
    }

    /// The delay is what lets the calls of different passes interleave.
    async fn travel(&self) {
        tokio::time::sleep(self.network.delay(LONGEST_DELAY_MS)).await;
        self.boundary().await;
    }
}

impl Transport for Link {
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Bytes>, String>> {
        async move {
            self.travel().await;
            if request.method() != Method::GET {
                self.network.count_write();
            }
            let answer = match self.network.exchange(request) {
                Outcome::Response(response) => Some(response),
                Outcome::Dropped => None,
                Outcome::Stalled(stall) => stall.released().await,
            };
            self.travel().await;
            answer.ok_or_else(|| "the connection closed".to_owned())
        }
        .boxed()
    }
}

impl Store for Link {
    fn call<'a>(
        &'a self,
        resource: &'a ApiResource,
        key: &'a Key,
        verb: Verb,
    ) -> BoxFuture<'a, Result<Value, StoreError>> {
        let fail = || match self.network.happens(|chaos| chaos.kubernetes_fault / 2.0) {
            true => Err(StoreError::Other("the connection closed".to_owned())),
            false => Ok(()),
        };
        async move {
            self.travel().await;
            fail()?;
            if POD_KINDS.contains(&&*resource.kind) && self.network.happens(|chaos| chaos.slow_pods) {
                tokio::time::sleep(self.network.delay(4000)).await;
            }
            let outage = self.network.weather.lock().outage;
            match outage {
                Some(Outage::Refuses(kind)) if kind == resource.kind => {
                    return Err(StoreError::Forbidden("forbidden".into()));
                }
                Some(Outage::NeverAnswers(kind)) if kind == resource.kind => std::future::pending().await,
                Some(Outage::DelaysWrites(kind, delay)) if kind == resource.kind && verb.is_write() => {
                    tokio::time::sleep(delay).await;
                }
                _ => {}
            }
            if verb.is_write() && resource.kind != "Event" {
                self.network.count_write();
            }
            let answer = self.network.cluster.call(&(resource.kind.clone(), key.clone()), verb);
            self.boundary().await;
            fail().and(answer)
        }
        .boxed()
    }
}
