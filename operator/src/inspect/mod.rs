//! The commands that look and never write: `plan` and `explain`.
//!
//! They run the controllers' own code on a context from which no write can leave.

mod coverage;
pub mod explain;
mod overlay;
pub mod plan;
mod planes;
mod read_only;
mod report;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use flaregate_shared::watch::Cache;

pub use self::report::Format;
use crate::cli::Cli;
use crate::control::{Context, Fence, Wiring};
use crate::serve;

/// A person is waiting, and a kind that cannot be listed would be retried for ever.
const PATIENCE: Duration = Duration::from_secs(60);

/// A context over the cluster as it is now, or as it would be with `manifests` applied.
async fn context(cli: &Cli, manifests: Vec<overlay::Manifest>) -> anyhow::Result<Context> {
    let (live, _) = serve::wire(cli, Fence::open()).await?;
    tokio::time::timeout(PATIENCE, live.cache.synced())
        .await
        .context("cannot list the cluster's objects; the log above says why")?;
    let mut snapshot = live.cache.read().clone();
    let secrets = overlay::apply(manifests, &mut snapshot, &*live.store).await?;
    let mut context = Context::new(Wiring {
        cache: Cache::detached(snapshot),
        store: Arc::new(read_only::Store { live: live.store, secrets }),
        transport: Arc::new(read_only::Transport(live.transport)),
        ..live
    });
    context.planes.options = cli.planes.clone();
    context.installation_uid().context("check --installation-namespace")?;
    Ok(context)
}
