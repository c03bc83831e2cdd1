//! What a cluster with no way out needs as pods, beside the mock edge: Cloudflare's API and an origin.

use std::net::Ipv4Addr;

use anyhow::Result;
use clap::Parser;
use flaregate_shared::runtime::shutdown_signal;
use flaregate_tests::edge::{echo, registry};
use flaregate_tests::pods::{API_PORT, HTTP_PORT, REGISTRY_PORT};
use flaregate_tests::sandbox::example_cloudflare;
use tokio::net::TcpListener;

#[derive(Parser)]
enum Command {
    /// Serve Cloudflare's API, with the account, zone and token of examples/
    Cloudflare,
    /// Answer each request with what it held
    Origin { name: String },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let stop = shutdown_signal()?;
    match Command::parse() {
        Command::Cloudflare => {
            let (cloudflare, account, zone) = example_cloudflare();
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, REGISTRY_PORT)).await?;
            let _api = cloudflare.serve_at((Ipv4Addr::UNSPECIFIED, API_PORT).into())?;
            // A graceful end would wait for ever for the edge's long polls.
            tokio::select! {
                ended = axum::serve(listener, registry::router(account, zone)) => Ok(ended?),
                () = stop => Ok(()),
            }
        }
        Command::Origin { name } => {
            let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, HTTP_PORT)).await?;
            Ok(axum::serve(listener, echo::router(name)).with_graceful_shutdown(stop).await?)
        }
    }
}
