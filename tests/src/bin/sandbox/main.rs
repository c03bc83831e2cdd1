//! The sandbox from the command line, for `make demo`, `make sandbox` and `make check-cert-manager`.

mod cert_manager;
mod demo;
mod visits;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use flaregate_tests::sandbox::{binary, edge_programs};

use crate::demo::Demo;

/// Runs flaregate on a local API server, against a stand-in for Cloudflare.
#[derive(Parser)]
enum Command {
    /// Publishes and visits the examples, shows refusals, then cleans up.
    Demo,
    /// Runs the demo, and stays up until Ctrl-C.
    Up,
    /// Builds cloudflared and the mock edge if need be, and prints their folder.
    EdgePrograms,
    /// Checks the cert-manager objects of the chart and of certs/ against cert-manager's CRDs.
    CheckCertManager {
        /// A folder with those CRDs.
        #[arg(env = "CERT_MANAGER_CRDS")]
        crds: PathBuf,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Command::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Demo => demo::clean_up(&mut demo::publish().await?).await,
        Command::Up => stay_up(&mut demo::publish().await?).await,
        Command::EdgePrograms => edge_programs().await.map(|folder| println!("{}", folder.display())),
        Command::CheckCertManager { crds } => cert_manager::check(&crds).await,
    }
}

async fn stay_up(demo: &mut Demo) -> Result<()> {
    let sandbox = &demo.sandbox;
    sandbox.store_webhook_certificate().await;
    let plugin = binary("kubectl-flaregate")?;
    demo::heading("The sandbox is up until you press Ctrl-C. In another terminal:");
    println!("export KUBECONFIG={}", sandbox.kubeconfig().display());
    if let Some((tools, built)) = sandbox.tools().kubectl.parent().zip(plugin.parent()) {
        println!("export PATH={}:{}:$PATH", tools.display(), built.display());
    }
    for command in ["status -A", "explain https://shop.example.com/api/items", "doctor"] {
        println!("kubectl flaregate {command} --cloudflare-api-url {}", sandbox.cloudflare_url());
    }
    println!("kubectl get cloudflaretunnels,cloudflarednses,gateways,httproutes --all-namespaces");
    println!("tail -f {} {}", sandbox.operator().log_file().display(), sandbox.webhook().log_file().display());
    if let Some(traffic) = &demo.traffic {
        println!("curl --header 'Host: shop.example.com' http://{}/api/items", traffic.edge.address());
        println!("\nEach tunnel gets one real cloudflared, and each Service an origin that describes the request.");
    }
    println!("The stand-in for Cloudflare's API is at {}.", sandbox.cloudflare_url());
    println!("Deployments are only reported as ready. Changes at Cloudflare are printed below.");
    tokio::select! {
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
        never = demo::follow(demo) => never,
    }
}
