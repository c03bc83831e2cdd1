//! The command line, and the order in which the process starts and stops.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, ensure};
use flaregate_shared::proxy::{AUTH_TOKEN_VARIABLE, AuthToken};
use flaregate_shared::runtime::{BindAddress, LogArgs, parse_duration, shutdown_signal};
use tokio::net::TcpListener;
use tracing::info;

use crate::memory::sparingly;
use crate::server::Workers;
use crate::state::State;
use crate::worker::Port;
use crate::{admin, sources};

/// More would only wait for cloudflared, and each has connections of its own to every backend.
const MOST_DEFAULT_THREADS: usize = 4;

/// Serves HTTPRoutes and GRPCRoutes behind cloudflared.
///
/// PROXY_AUTH_TOKEN holds the token of the config API. It is required, except with --manifests.
#[derive(clap::Parser, Debug)]
#[command(name = "flaregate-proxy", version)]
pub struct Cli {
    /// Where traffic is served, as host:port or :port
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    bind_address: BindAddress,

    /// Where traffic that passed cloudflared's Access check is served; 0 turns it off
    #[arg(long, value_name = "ADDRESS", default_value = "0")]
    access_bind_address: BindAddress,

    /// Where the config API, /healthz, /readyz and /metrics are served; 0 turns them off
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    admin_bind_address: BindAddress,

    /// Serve the routes in this YAML file or directory, with no cluster; may be repeated
    #[arg(long, value_name = "PATH")]
    manifests: Vec<PathBuf>,

    /// The operator's copy of the table, which is served until one is pushed
    #[arg(long, value_name = "FILE", conflicts_with = "manifests")]
    stored_table: Option<PathBuf>,

    /// How many threads serve traffic [default: the CPUs available, at most 4]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// How long open requests may go on after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    drain_timeout: Duration,

    #[command(flatten)]
    log: LogArgs,
}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        self.log.init();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(self.serve());
        runtime.shutdown_background();
        outcome
    }

    async fn serve(self) -> anyhow::Result<()> {
        let stop = shutdown_signal()?;
        let token = env::var(AUTH_TOKEN_VARIABLE).ok().and_then(|token| AuthToken::new(&token));
        let state = Arc::new(State::new(token));
        if self.manifests.is_empty() {
            ensure!(
                state.token.is_some(),
                "{AUTH_TOKEN_VARIABLE} is not set; set it to the plane's token, or serve local files with --manifests"
            );
        } else {
            sparingly(|| sources::load_manifests(&self.manifests, &state))?;
        }
        if let Some(file) = self.stored_table {
            tokio::spawn(sources::await_stored_table(file, state.clone()));
        }

        let available = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let threads = self.threads.map_or(available.min(MOST_DEFAULT_THREADS), NonZeroUsize::get);
        let workers = Workers::start(threads, &state).context("starting the worker threads")?;

        let mut listeners = vec![(listen(&self.bind_address, "--bind-address").await?, Port::Open)];
        if self.access_bind_address != BindAddress::Off {
            listeners.push((listen(&self.access_bind_address, "--access-bind-address").await?, Port::Access));
        }
        if self.admin_bind_address != BindAddress::Off {
            let listener = listen(&self.admin_bind_address, "--admin-bind-address").await?;
            tokio::spawn(axum::serve(listener, admin::router(state.clone())).into_future());
        }

        tokio::select! {
            outcome = workers.accept(listeners) => outcome?,
            () = stop => {}
        }
        info!("draining");
        state.begin_drain();
        workers.drain(self.drain_timeout).await;
        Ok(())
    }
}

async fn listen(address: &BindAddress, flag: &'static str) -> anyhow::Result<TcpListener> {
    let listener = address.bind(flag).await?;
    info!(flag, address = %listener.local_addr()?, "listening");
    Ok(listener)
}
