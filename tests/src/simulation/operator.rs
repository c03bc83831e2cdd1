//! One run of the operator: the real context, queues and passes, fed by the simulated cluster's watch.

use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use flaregate_operator::app::{Cli, controllers, notice};
use flaregate_operator::base::Fence;
use flaregate_operator::control::{Context, Controllers, Wiring, workers};
use flaregate_operator::retention::notice_secret;
use flaregate_shared::watch::{Cache, Change};
use flaregate_shared::{Kind, Object, Snapshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Simulation;
use super::cluster::WatchEvent;
use super::network::Link;
use crate::cloudflare::BASE_PATH;
use crate::sandbox::NAMESPACE;

const LONGEST_WATCH_LAG_MS: u64 = 1000;

/// Dropping this drops its passes wherever they are, and all that it remembers.
pub(super) struct Operator {
    pub context: Arc<Context>,
    link: Arc<Link>,
    tasks: JoinSet<()>,
}

pub(super) fn all_controllers() -> Arc<Controllers> {
    controllers(&Cli::parse_from(["flaregate-operator", "--operator-namespace", NAMESPACE]).planes)
}

/// The wiring of a new process, with the cluster's objects in its snapshot.
pub(super) fn wiring(simulation: &Simulation, link: Arc<Link>, existing: Vec<WatchEvent>) -> Wiring {
    let (cache, clock) = (Cache::detached(Snapshot::new(simulation.settings.clone())), simulation.cloudflare.clone());
    existing.into_iter().for_each(|event| drop(store(&cache, event)));
    Wiring {
        cache,
        controllers: all_controllers(),
        store: link.clone(),
        transport: link,
        api_url: format!("http://cloudflare.invalid{BASE_PATH}").parse().expect("it is an address"),
        request_timeout: Duration::from_secs(30),
        intervals: simulation.intervals,
        fence: Fence::open(),
        clock: Box::new(move || clock.now()),
        on_panic: if simulation.survives_panics { drop } else { |panic| std::panic::resume_unwind(panic) },
    }
}

impl Operator {
    pub fn start(simulation: &Simulation) -> Self {
        let link = Arc::new(Link::new(simulation.network.clone()));
        let (existing, mut changes) = simulation.cluster.watch();
        let context = Context::new(wiring(simulation, link.clone(), existing.clone()));
        existing.iter().for_each(|event| observe_secret(&context, event));
        context.controllers.activate(&context.cache.read());

        let mut tasks = JoinSet::new();
        let (watcher, network) = (context.clone(), simulation.network.clone());
        tasks.spawn(async move {
            while let Some(event) = changes.recv().await {
                if network.happens(|chaos| chaos.watch_lag) {
                    tokio::time::sleep(network.delay(LONGEST_WATCH_LAG_MS)).await;
                }
                observe(&watcher, event);
            }
        });
        for registration in context.controllers.all.iter().filter(|it| simulation.controllers.contains(&it.kind)) {
            for _ in 0..simulation.workers {
                tasks.spawn(workers::work(context.clone(), registration.clone(), CancellationToken::new()));
            }
        }
        Self { context, link, tasks }
    }

    /// Returns when the operator crashes. A panic in a pass or a hook goes on from here.
    pub(crate) async fn crashed(&mut self) {
        tokio::select! {
            biased;
            Some(Err(error)) = self.tasks.join_next() => std::panic::resume_unwind(error.into_panic()),
            () = self.link.crashed.notified() => {}
        }
    }
}

fn observe_secret(context: &Context, ((kind, _), object): &WatchEvent) {
    if let Some(secret) = object.as_ref().filter(|_| kind == "Secret") {
        let metadata = serde_json::from_value(secret["metadata"].clone()).expect("simulated objects are well formed");
        notice_secret(&context.controllers, &metadata);
    }
}

fn observe(context: &Context, event: WatchEvent) {
    observe_secret(context, &event);
    let (kind, key) = event.0.clone();
    match store(&context.cache, event) {
        Some(change) => notice(&context.controllers, &change, &context.cache.read()),
        None => context.wake_readers(&kind, Some(&key)),
    }
}

/// None if the snapshot does not hold the kind.
fn store(cache: &Cache, ((kind, key), object): WatchEvent) -> Option<Change> {
    let kind = Kind::WATCHED.into_iter().find(|watched| watched.name() == kind)?;
    let new = object.map(|object| Object::decode(kind, &object).expect("simulated objects are well formed"));
    let old = match &new {
        Some(object) => cache.write().insert(object.clone()),
        None => cache.write().remove(kind, &key),
    };
    Some(Change { kind, key, old, new, undecodable: None })
}
