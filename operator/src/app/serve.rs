//! Wires the operator to a real cluster and to Cloudflare, and runs it until it is told to stop.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use flaregate_shared::runtime::shutdown_signal;
use flaregate_shared::watch::{self, Cache};
use flaregate_shared::{ApiGroup, Key, Settings, Snapshot};
use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{Pod, Secret, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use tokio::runtime::Handle;
use tokio_util::context::TokioContext;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::{Cli, controllers, notice, uninstalled};
use crate::base::Fence;
use crate::cloudflare::HttpTransport;
use crate::cluster::{AsServed, Cluster, Typed};
use crate::control::leader::Election;
use crate::control::{Context, Controllers, Wiring, workers};
use crate::plane::{MANAGED_BY, Options, PLANE_LABEL};
use crate::retention::notice_secret;

/// How long running passes may go on after SIGTERM. One that is cut off is recovered by the next leader.
const DRAIN: Duration = Duration::from_secs(8);

/// The election has a thread and a connection of its own, so that a long pass cannot cost the Lease.
struct Candidacy {
    election: Election,
    runtime: Handle,
}

impl Candidacy {
    async fn new(context: &Context, fence: Fence) -> anyhow::Result<Self> {
        let own = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let runtime = own.handle().clone();
        std::thread::spawn(move || own.block_on(std::future::pending::<()>()));
        let client = TokioContext::new(Client::try_default(), runtime.clone()).await?;
        let namespace = std::env::var("POD_NAMESPACE").unwrap_or_else(|_| context.installation_namespace());
        let name = std::env::var("POD_NAME").unwrap_or_else(|_| "flaregate".to_owned());
        let election = Election::new(Cluster::new(Arc::new(client), Fence::open()), fence, &namespace, &name);
        Ok(Self { election, runtime })
    }
}

pub async fn run(cli: &Cli) -> anyhow::Result<()> {
    let stop = CancellationToken::new();
    let signal = shutdown_signal()?;
    tokio::spawn({
        let stop = stop.clone();
        async move {
            signal.await;
            stop.cancel();
        }
    });

    let fence = if cli.leader_elect { Fence::closed() } else { Fence::open() };
    let (wiring, client) = wire(cli, fence.clone()).await?;
    let context = Context::new(wiring);
    let cache = context.cache.clone();
    cli.process.serve(context.metrics.registry(), move || cache.is_synced()).await?;
    for (resource, selector) in read_live(&cli.settings()) {
        tokio::spawn(wake_readers(context.clone(), client.clone(), resource, selector));
    }

    let mut election = match cli.leader_elect {
        true => Some(Candidacy::new(&context, fence).await?),
        false => None,
    };
    let become_active = async {
        context.cache.synced().await;
        context
            .installation_uid()
            .context("check the chart value controller.installationNamespace (--installation-namespace)")?;
        if let Some(Candidacy { election, runtime }) = &mut election {
            TokioContext::new(election.acquire(), runtime.clone()).await;
        }
        anyhow::Ok(())
    };
    match stop.run_until_cancelled(become_active).await {
        Some(Ok(())) => {
            if election.as_ref().is_some_and(|it| it.election.was_seized) {
                tokio::spawn(look_again(context.clone(), cli.cloudflare_request_timeout));
            }
            lead(&context, election, &stop).await
        }
        Some(Err(error)) => Err(error),
        None => Ok(()),
    }
}

/// Checks the cluster's APIs and starts the watches that fill the snapshot. The client is for further watches.
pub async fn wire(cli: &Cli, fence: Fence) -> anyhow::Result<(Wiring, Client)> {
    ensure!(
        cli.settings().installation_namespace.as_deref().is_some_and(|namespace| !namespace.is_empty()),
        "set POD_NAMESPACE or --installation-namespace: that namespace holds the claims, and its UID marks what is ours"
    );
    let client = Client::try_default().await.context("no Kubernetes credentials: set KUBECONFIG, or run in a pod")?;
    watch::require_apis(&client, &cli.settings()).await?;

    let assigns_user_ids = watch::assigns_user_ids(&client).await?;
    let controllers = controllers(&Options { assigns_user_ids, ..cli.planes.clone() });
    let watcher = watch::client().await?;
    let cache = Cache::start(watcher.clone(), &cli.settings().kinds(), cli.settings(), {
        let controllers = controllers.clone();
        move |snapshot, change| notice(&controllers, change, snapshot)
    });
    Ok((wiring(cli, client, cache, controllers, fence)?, watcher))
}

/// The wiring over a snapshot that has been filled already, for commands that only look.
pub fn wire_to(cli: &Cli, client: Client, snapshot: Snapshot) -> anyhow::Result<Wiring> {
    wiring(cli, client, Cache::detached(snapshot), controllers(&cli.planes), Fence::open())
}

fn wiring(
    cli: &Cli,
    client: Client,
    cache: Cache,
    controllers: Arc<Controllers>,
    fence: Fence,
) -> anyhow::Result<Wiring> {
    Ok(Wiring {
        store: Arc::new(AsServed(client, cache.clone())),
        cache,
        controllers,
        transport: Arc::new(HttpTransport::new().context("cannot set up TLS; are CA certificates installed?")?),
        api_url: cli.cloudflare_api_url.clone(),
        request_timeout: cli.cloudflare_request_timeout,
        intervals: cli.intervals(),
        fence,
        clock: Box::new(jiff::Timestamp::now),
        // The panic hook has printed it.
        on_panic: drop,
    })
}

async fn lead(context: &Arc<Context>, mut election: Option<Candidacy>, stop: &CancellationToken) -> anyhow::Result<()> {
    let has_waited = election.as_ref().is_some_and(|it| it.election.has_waited);
    let drained = async {
        // What was current when a standby started may be older than what its predecessor has published.
        if has_waited && stop.run_until_cancelled(context.cache.relist()).await.is_none() {
            return true;
        }
        context.controllers.activate(&context.cache.read());
        context.metrics.leading();
        tokio::spawn(uninstalled::keep(context.clone()));
        let workers = workers::spawn(context, stop);
        info!(version = env!("CARGO_PKG_VERSION"), "controllers started");
        stop.cancelled().await;
        info!("stopping");
        tokio::time::timeout(DRAIN, workers.wait()).await.is_ok()
    };
    let Some(Candidacy { election, runtime }) = &mut election else {
        drained.await;
        return Ok(());
    };
    // The passes that failed at the fence may be far into their back-off.
    let wake_all = || context.controllers.activate(&context.cache.read());
    tokio::select! {
        () = TokioContext::new(election.hold(wake_all), runtime.clone()) => {
            bail!("lost the Lease; exiting, so that the restarted process begins with nothing remembered")
        }
        // With a call still in flight, the Lease is left to expire, which gives that call time to land.
        is_idle = drained => if is_idle { TokioContext::new(election.release(), runtime.clone()).await },
    }
    Ok(())
}

/// Cloudflare has no fencing, so a write that the previous leader had already sent may land after our first passes.
async fn look_again(context: Arc<Context>, longest_flight: Duration) {
    tokio::time::sleep(longest_flight).await;
    context.controllers.all.iter().for_each(|registration| registration.controller.distrust());
    context.controllers.activate(&context.cache.read());
}

/// The kinds that passes read live, each with the labels of the objects that matter if not all do.
fn read_live(settings: &Settings) -> Vec<(ApiResource, Option<String>)> {
    let whole = [Secret::resource(), Deployment::resource(), PodDisruptionBudget::resource()].map(|kind| (kind, None));
    let of_planes = [Service::resource(), NetworkPolicy::resource(), HorizontalPodAutoscaler::resource()]
        .map(|kind| (kind, Some(format!("{}={}", MANAGED_BY.0, MANAGED_BY.1))));
    let of_planes = of_planes.into_iter().filter(|_| settings.enables(ApiGroup::TunnelGateway));
    whole.into_iter().chain([(Pod::resource(), Some(PLANE_LABEL.to_owned()))]).chain(of_planes).collect()
}

/// Only metadata is received, and none of it is kept.
async fn wake_readers(context: Arc<Context>, client: Client, resource: ApiResource, label_selector: Option<String>) {
    let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(client, &resource);
    // The readers of pods list them by namespace.
    let is_pod = resource == Pod::resource();
    let mut events = watch::events(resource.kind.clone(), api, label_selector);
    while let Some(event) = events.next().await {
        if let Ok(Event::Apply(object) | Event::InitApply(object)) = &event
            && resource == Secret::resource()
        {
            notice_secret(&context.controllers, &object.metadata);
        }
        match event {
            Ok(Event::Apply(object) | Event::Delete(object)) => {
                let key = Key::of(&object.metadata);
                context.wake_readers(&resource.kind, Some(&if is_pod { key.resolve(None, "") } else { key }))
            }
            // Anything may have changed while the watch was broken.
            Ok(Event::InitDone) => context.wake_readers(&resource.kind, None),
            Ok(Event::Init | Event::InitApply(_)) | Err(_) => {}
        }
    }
}
