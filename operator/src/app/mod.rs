//! Wiring: the command line, which controller takes which kind, and what wakes what.

mod cli;
mod controllers;
mod dns_triggers;
mod plane_triggers;
mod quickstart;
mod serve;
mod triggers;
mod uninstalled;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context as _;
pub use cli::{CLOUDFLARE_API, Cli, api_url};
pub use controllers::{controllers, notice};
pub use serve::wire_to;

use self::cli::Command;
use crate::base::Fence;
use crate::control::Wiring;
use crate::inspect::{explain, plan};

/// A person is waiting, and a kind that cannot be listed would be retried for ever.
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn run(cli: &Cli) -> anyhow::Result<ExitCode> {
    match &cli.command {
        Some(Command::Plan(args)) => plan::run(listed(cli), args).await,
        Some(Command::Explain(args)) => explain::run(listed(cli).await?, &cli.planes, args).await,
        Some(Command::RemoveQuickstart(args)) => {
            quickstart::remove(cli.settings(), args).await.map(|()| ExitCode::SUCCESS)
        }
        None => serve::run(cli).await.map(|()| ExitCode::SUCCESS),
    }
}

/// The wiring, once its snapshot holds the cluster's objects.
async fn listed(cli: &Cli) -> anyhow::Result<Wiring> {
    let (wiring, _) = serve::wire(cli, Fence::open()).await?;
    let synced = tokio::time::timeout(PATIENCE, wiring.cache.synced()).await;
    synced.context("cannot list the cluster's objects; the log above says why").map(|()| wiring)
}
