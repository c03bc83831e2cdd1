//! The command line, and the order in which the server starts.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use flaregate_shared::runtime::{BindAddress, ProcessArgs, parse_duration, shutdown_signal};
use flaregate_shared::watch::Cache;
use flaregate_shared::{Kind, Settings};
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::{error, info};

use crate::admission::{MissingGrant, Reviewer};
use crate::check::Check;
use crate::metrics::Metrics;
use crate::policy::PolicyFile;
use crate::server::{Certificate, Server};

/// `check` could not do its job, as opposed to having found a fault. clap exits with the same for a wrong flag.
const CANNOT_CHECK: u8 = 2;
/// Fixed, since a thread for each core of a large node would cost memory and gain nothing.
const WORKER_THREADS: usize = 4;

/// flaregate's admission webhook. With no subcommand it serves.
#[derive(clap::Parser)]
#[command(name = "flaregate-webhook", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    /// Where /validate and /mutate are served over TLS, as host:port or :port
    #[arg(long, value_name = "ADDRESS", default_value = ":9443")]
    bind_address: BindAddress,

    /// The serving certificate and its chain, in PEM; reloaded when it changes
    #[arg(long, value_name = "PATH", default_value = "/etc/flaregate/tls/tls.crt")]
    tls_cert_file: PathBuf,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "PATH", default_value = "/etc/flaregate/tls/tls.key")]
    tls_key_file: PathBuf,

    /// What a cross-namespace reference with no ReferenceGrant gets
    #[arg(long, value_name = "VERDICT", default_value = "deny")]
    missing_grant: MissingGrant,

    /// How long reviews are still taken after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    shutdown_delay: Duration,

    /// Your own rules in CEL, as YAML; the server reloads the file when it changes
    #[arg(long, global = true, value_name = "PATH")]
    policy_file: Option<PathBuf>,

    #[command(flatten)]
    settings: Settings,

    #[command(flatten)]
    process: ProcessArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Judge manifests as the webhook would, with no cluster. Exits with 1 if any would be refused.
    Check(Check),
}

impl Cli {
    pub fn run(mut self) -> ExitCode {
        if let Some(Command::Check(check)) = self.command.take() {
            return check.run(self.settings, self.policy_file.as_deref()).unwrap_or_else(|error| {
                eprintln!("error: {error:#}");
                ExitCode::from(CANNOT_CHECK)
            });
        }
        self.process.init();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(WORKER_THREADS).enable_all().build();
        let runtime = runtime.context("starting the runtime");
        match runtime.and_then(|runtime| runtime.block_on(self.serve())) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                error!("{error:#}");
                ExitCode::FAILURE
            }
        }
    }

    async fn serve(self) -> Result<()> {
        let leaving = CancellationToken::new();
        let (signal, leave) = (shutdown_signal()?, leaving.clone());
        tokio::spawn(async move {
            signal.await;
            leave.cancel();
        });

        let mut registry = Registry::default();
        let metrics = Metrics::register(&mut registry);
        let listening = Arc::new(AtomicBool::new(false));
        let is_ready = {
            let (listening, leaving) = (listening.clone(), leaving.clone());
            move || listening.load(Ordering::Relaxed) && !leaving.is_cancelled()
        };
        self.process.serve(registry, is_ready).await?;

        let certificate =
            Certificate::load(&self.tls_cert_file, &self.tls_key_file, metrics.certificate_expiry.clone());
        let certificate = Arc::new(certificate?);
        tokio::spawn(certificate.clone().follow_renewals());

        let policy_file = self.policy_file.map(|path| PolicyFile::open(path, metrics.policy_file_broken.clone()));
        let policies = policy_file.as_ref().map_or_else(|| watch::Sender::default().subscribe(), PolicyFile::policies);
        if let Some(file) = policy_file {
            tokio::spawn(file.follow_changes());
        }

        let client =
            flaregate_shared::watch::client().await.context("no cluster to serve: set KUBECONFIG, or run in a Pod")?;
        match leaving.run_until_cancelled(flaregate_shared::watch::require_apis(&client, &self.settings)).await {
            Some(served) => served?,
            None => return Ok(()),
        }
        let kinds: Vec<Kind> = self.settings.kinds().into_iter().filter(|kind| kind.is_read_by_rules()).collect();
        let cache = Cache::start(client.clone(), &kinds, self.settings, |_, _| {});
        // Half a cache would pass our own routes as foreign, so the port stays closed until it is whole.
        if leaving.run_until_cancelled(cache.synced()).await.is_none() {
            return Ok(());
        }
        let listener = self.bind_address.bind("--bind-address").await?;
        listening.store(true, Ordering::Relaxed);
        info!(address = %self.bind_address, "serving");

        let router = Reviewer::new(client, cache, self.missing_grant, policies, metrics)?.into_router();
        Server { listener, certificate, router, shutdown_delay: self.shutdown_delay }.run(leaving).await;
        Ok(())
    }
}
