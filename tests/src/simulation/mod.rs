//! The operator's real passes against a cluster in memory and the Cloudflare stand-in, on a paused clock.
//!
//! A seed decides every delay, fault and crash, and hours pass in milliseconds.
//!
//! ```text
//! for_each_seed(0..1000, async |mut simulation| {
//!     simulation.cluster.apply(fixture::standard());
//!     simulation.after_each_call(|method, path| { /* assert what must always hold */ });
//!     simulation.set_chaos(Chaos { crash: 0.02, cloudflare_fault: 0.1, ..Chaos::default() });
//!     simulation.run_for(Duration::from_secs(30)).await;
//!     simulation.calm_down();
//!     simulation.settle().await;
//!     assert!(simulation.zone.record("CNAME", "app.example.com").is_some());
//! });
//! ```
//!
//! `SIMULATION_SEED=N` runs only that seed. The operator starts with the first wait, and again after each crash.
#![expect(clippy::expect_used, clippy::panic, reason = "a simulation that does not work fails the test that uses it")]

mod cluster;
mod network;
mod operator;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use flaregate_operator::control::Intervals;
use flaregate_operator::inspect::plan;
use flaregate_shared::{Kind, Settings};
use http::Method;
use prometheus_client::encoding::text::encode;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

pub use self::cluster::Cluster;
pub use self::network::{Chaos, Outage};
use self::network::{Link, Network};
use self::operator::Operator;
use crate::cloudflare::{Account, Cloudflare, Plan, Token, Zone};
use crate::sandbox::{ACCOUNT_ID, ACCOUNT_NAME, API_TOKEN, NAMESPACE, ZONE, fixture};

/// Longer than the longest back-off, so every failed pass is retried within it.
const SETTLING_PERIOD: Duration = Duration::from_secs(45);
const MOST_SETTLING_PERIODS: usize = 40;

/// It has the sandbox's account, token and zone, so the same fixtures work in both.
pub struct Simulation {
    pub cluster: Cluster,
    pub cloudflare: Cloudflare,
    pub account: Account,
    /// example.com, on a plan with room for 3,500 records.
    pub zone: Zone,
    /// For the test's own choices.
    pub rng: SmallRng,
    /// The controllers that run. This and the next four take effect at the operator's next start.
    pub controllers: Vec<Kind>,
    /// Passes that each controller runs at once.
    pub workers: usize,
    pub intervals: Intervals,
    pub settings: Settings,
    /// Whether a panic ends only its pass, as in the product, and not the test.
    pub survives_panics: bool,
    network: Arc<Network>,
    operator: Option<Operator>,
    crashes: usize,
}

/// Runs one scenario, whose outcome does not depend on the seed.
pub fn simulate(scenario: impl AsyncFnOnce(Simulation)) {
    run(0, scenario);
}

/// Runs a scenario once for each seed, on all cores.
pub fn for_each_seed(seeds: Range<u64>, scenario: impl AsyncFn(Simulation) + Sync) {
    if let Ok(seed) = std::env::var("SIMULATION_SEED") {
        return run(seed.parse().expect("SIMULATION_SEED is a number"), &scenario);
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for first in 0..threads {
            let (seeds, scenario) = (seeds.clone(), &scenario);
            scope.spawn(move || seeds.skip(first).step_by(threads).for_each(|seed| run(seed, scenario)));
        }
    });
}

fn run(seed: u64, scenario: impl AsyncFnOnce(Simulation)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let checked = async {
        let simulation = Simulation::new(seed);
        let cloudflare = simulation.cloudflare.clone();
        scenario(simulation).await;
        cloudflare.assert_calls_are_as_described();
    };
    let simulated = || runtime.expect("a runtime").block_on(checked);
    if let Err(panic) = catch_unwind(AssertUnwindSafe(simulated)) {
        eprintln!("failed with SIMULATION_SEED={seed}");
        resume_unwind(panic);
    }
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let cloudflare = Cloudflare::with_seed(seed);
        cloudflare.set_time("2026-01-01T00:00:00Z".parse().expect("it is a time"));
        let account = cloudflare.add_account_with_id(ACCOUNT_NAME, ACCOUNT_ID);
        account.add_token(Token::user().secret(API_TOKEN));
        let zone = account.add_zone(ZONE, Plan::Pro);
        Self::around(seed, 1, (cloudflare, account, zone))
    }

    /// A second cluster with an installation of its own, on the same Cloudflare. `identity` goes into its UIDs.
    pub fn another_installation(&self, identity: u32) -> Self {
        Self::around(identity.into(), identity, (self.cloudflare.clone(), self.account.clone(), self.zone.clone()))
    }

    fn around(seed: u64, identity: u32, (cloudflare, account, zone): (Cloudflare, Account, Zone)) -> Self {
        let cluster = Cluster::new(identity, cloudflare.clone());
        cluster.apply([fixture::namespace(NAMESPACE), fixture::namespace("default")]);
        Self {
            network: Arc::new(Network::new(seed, cloudflare.clone(), cluster.clone())),
            cluster,
            cloudflare,
            account,
            zone,
            rng: SmallRng::seed_from_u64(!seed),
            controllers: operator::all_controllers().all.iter().map(|registration| registration.kind).collect(),
            workers: 2,
            intervals: Intervals { resync: Some(Duration::from_secs(300)), full_resync: Duration::from_secs(1800) },
            settings: Settings { installation_namespace: Some(NAMESPACE.to_owned()), ..Settings::default() },
            survives_panics: false,
            operator: None,
            crashes: 0,
        }
    }

    /// Lets this much simulated time pass.
    pub async fn run_for(&mut self, period: Duration) {
        let end = Instant::now() + period;
        while self.run_until_crash(end - Instant::now()).await {}
    }

    /// Returns true, with the operator down, if it crashes within `period`.
    pub async fn run_until_crash(&mut self, period: Duration) -> bool {
        let has_crashed = timeout(period, self.operator().crashed()).await.is_ok();
        if has_crashed {
            self.crash();
        }
        has_crashed
    }

    /// Runs until nothing has changed in the cluster or at Cloudflare for longer than any back-off.
    pub async fn settle(&mut self) {
        let progress = |simulation: &Self| {
            let writes = simulation.cloudflare.writes_to("");
            let accepted = writes.iter().filter(|call| call.status.is_some_and(|status| status < 300)).count();
            (simulation.cluster.version(), accepted, simulation.crashes)
        };
        for _ in 0..MOST_SETTLING_PERIODS {
            let before = progress(self);
            self.run_for(SETTLING_PERIOD).await;
            if progress(self) == before {
                return;
            }
        }
        panic!("the operator never settles; its calls were {:#?}", self.cloudflare.calls());
    }

    /// Ends the operator wherever it is. It stays down until the next wait.
    pub fn crash(&mut self) {
        self.operator = None;
        self.crashes += 1;
    }

    pub fn crashes(&self) -> usize {
        self.crashes
    }

    /// Has the operator crash at the `nth` call boundary from now, counting from 1.
    pub fn crash_at_boundary(&self, nth: usize) {
        let mut weather = self.network.weather.lock();
        weather.crash_at = Some(weather.boundaries + nth);
    }

    /// Has it crash right after its `nth` write from now, events aside, and before it hears the answer. A crash at any
    /// other boundary leaves what one of these does, so a long scenario need try only these.
    pub fn crash_after_write(&self, nth: usize) {
        self.network.weather.lock().writes_to_crash = Some(nth);
    }

    pub fn set_chaos(&self, chaos: Chaos) {
        self.network.weather.lock().chaos = chaos;
    }

    /// Ends the chaos, and lands the writes that are still on their way.
    pub fn calm_down(&self) {
        self.set_chaos(Chaos::default());
        self.land_late_writes();
    }

    pub(crate) fn land_late_writes(&self) {
        self.network.land_late_writes();
    }

    /// Runs `hook` with the method and path of every call to Cloudflare, right after the call took effect.
    pub fn after_each_call(&self, hook: impl FnMut(&Method, &str) + Send + 'static) {
        self.network.hooks.lock().push(Box::new(hook));
    }

    /// Has every call about one kind of Kubernetes object fail, until this is called with none.
    pub fn set_outage(&self, outage: Option<Outage>) {
        self.network.weather.lock().outage = outage;
    }

    /// What `flaregate-operator plan --output json` prints now, as the list of its objects.
    pub async fn plan(&self) -> Vec<Value> {
        let wiring = operator::wiring(self, Arc::new(Link::new(self.network.clone())), self.cluster.watch().0);
        let report = plan::report(wiring, Vec::new()).await.expect("the installation exists");
        report.objects.iter().map(|section| json!(section)).collect()
    }

    /// The running operator's metrics, as Prometheus gets them.
    pub fn metrics(&mut self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.operator().context.metrics.registry()).expect("a string takes any text");
        text
    }

    fn operator(&mut self) -> &mut Operator {
        let operator = self.operator.take().unwrap_or_else(|| Operator::start(self));
        self.operator.insert(operator)
    }
}
