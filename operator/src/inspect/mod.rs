//! The commands that look and never write: `plan` and `explain`, and what `kubectl flaregate doctor` asks Cloudflare.
//!
//! They run the controllers' own code on a context from which no write can leave.

pub mod account;
pub mod coverage;
pub mod explain;
mod outcome;
pub mod overlay;
pub mod plan;
mod read_only;
mod report;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context as _;
use flaregate_shared::watch::Cache;
use flaregate_shared::{Key, Snapshot};
use serde_json::Value;

pub use self::outcome::{Outcome, State};
use self::report::Format;
pub use self::report::Report;
use crate::control::{Context, Wiring};

/// A context over the cluster as it is now, or as it would be with `manifests` applied.
async fn context(live: Wiring, manifests: Vec<overlay::Manifest>) -> anyhow::Result<Arc<Context>> {
    let mut snapshot = live.cache.read().clone();
    let secrets = overlay::apply(manifests, &mut snapshot, &*live.store).await?;
    let context = read_only(live, snapshot, secrets);
    context
        .installation_uid()
        .context("check the chart value controller.installationNamespace (--installation-namespace)")?;
    Ok(context)
}

fn read_only(live: Wiring, snapshot: Snapshot, secrets: HashMap<Key, Value>) -> Arc<Context> {
    Context::new(Wiring {
        cache: Cache::detached(snapshot),
        store: Arc::new(read_only::Store { live: live.store, secrets }),
        transport: Arc::new(read_only::Transport(live.transport)),
        ..live
    })
}
