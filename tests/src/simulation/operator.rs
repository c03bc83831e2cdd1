//! One run of the operator: the real context, queues and passes, fed by the simulated cluster's watch.

use std::sync::Arc;
use std::time::Duration;

use flaregate_operator::control::{Context, Fence, Queues, Wiring, workers};
use flaregate_shared::watch::{Cache, Change};
use flaregate_shared::{Kind, Object, Snapshot};
use tokio::task::JoinSet;

use super::Simulation;
use super::cluster::WatchEvent;
use super::network::Link;
use crate::cloudflare::BASE_PATH;

const LONGEST_WATCH_LAG_MS: u64 = 1000;

/// Dropping this drops its passes wherever they are, and all that it remembers.
pub(super) struct Operator {
    pub context: Arc<Context>,
    link: Arc<Link>,
    tasks: JoinSet<()>,
}

impl Operator {
    pub fn start(simulation: &Simulation) -> Self {
        let link = Arc::new(Link::new(simulation.network.clone()));
        let clock = simulation.cloudflare.clone();
        let context = Arc::new(Context::new(Wiring {
            cache: Cache::detached(Snapshot::new(simulation.settings.clone())),
            queues: Arc::new(Queues::default()),
            store: link.clone(),
            transport: link.clone(),
            api_url: format!("http://cloudflare.invalid{BASE_PATH}").parse().expect("it is an address"),
            request_timeout: Duration::from_secs(30),
            intervals: simulation.intervals,
            fence: Fence::open(),
            clock: Box::new(move || clock.now()),
        }));

        let (existing, mut changes) = simulation.cluster.watch();
        existing.into_iter().for_each(|event| observe(&context, event));
        context.queues.activate(&context.cache.read());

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
        for kind in simulation.controllers.iter().flat_map(|kind| vec![*kind; simulation.workers]) {
            let context = context.clone();
            tasks.spawn(async move {
                let queue = context.queues.of(kind).expect("the kind has a controller");
                loop {
                    let key = queue.start().await;
                    workers::run_pass(&context, kind, queue, &key).await;
                }
            });
        }
        for kind in simulation.controllers.iter().copied().filter(|kind| workers::PLANE_OWNERS.contains(kind)) {
            let context = context.clone();
            tasks.spawn(async move {
                let queue = context.queues.deliveries_of(kind).expect("the kind owns planes");
                loop {
                    let key = queue.start().await;
                    workers::run_delivery(&context, kind, queue, &key).await;
                }
            });
        }
        Self { context, link, tasks }
    }

    /// Returns when the operator crashes. A panic in a pass or a hook goes on from here.
    pub async fn crashed(&mut self) {
        tokio::select! {
            biased;
            Some(Err(error)) = self.tasks.join_next() => std::panic::resume_unwind(error.into_panic()),
            () = self.link.crashed.notified() => {}
        }
    }
}

fn observe(context: &Context, ((kind, key), object): WatchEvent) {
    let Some(kind) = Kind::WATCHED.into_iter().find(|watched| watched.name() == kind) else {
        return context.wake_readers(&kind, Some(&key));
    };
    let new = object.map(|object| Object::decode(kind, &object).expect("simulated objects are well formed"));
    let old = match &new {
        Some(object) => context.cache.write().insert(object.clone()),
        None => context.cache.write().remove(kind, &key),
    };
    context.queues.notice(&Change { kind, key, old, new, undecodable: None }, &context.cache.read());
}
