//! The commands that look and never write: `plan` and `explain`.
//!
//! They run the controllers' own code on a context from which no write can leave.

mod coverage;
pub mod explain;
mod overlay;
pub mod plan;
mod read_only;
mod report;

use std::sync::Arc;

use anyhow::Context as _;
use flaregate_shared::watch::Cache;

use self::report::Format;
use crate::control::{Context, Wiring};

/// A context over the cluster as it is now, or as it would be with `manifests` applied.
async fn context(live: Wiring, manifests: Vec<overlay::Manifest>) -> anyhow::Result<Arc<Context>> {
    let mut snapshot = live.cache.read().clone();
    let secrets = overlay::apply(manifests, &mut snapshot, &*live.store).await?;
    let context = Context::new(Wiring {
        cache: Cache::detached(snapshot),
        store: Arc::new(read_only::Store { live: live.store, secrets }),
        transport: Arc::new(read_only::Transport(live.transport)),
        ..live
    });
    context
        .installation_uid()
        .context("check the chart value controller.installationNamespace (--installation-namespace)")?;
    Ok(context)
}
