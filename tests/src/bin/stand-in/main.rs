//! What a cluster with no way out needs as pods: Cloudflare, cloudflared and an origin.

use std::net::Ipv4Addr;

use anyhow::Result;
use clap::Parser;
use flaregate_shared::runtime::{install_crypto_provider, shutdown_signal};
use flaregate_tests::connector::{Cloudflared, Connector, Edge, TUNNEL_PORT, echo};
use flaregate_tests::pods::{API_PORT, HTTP_PORT};
use flaregate_tests::sandbox::example_cloudflare;
use tokio::net::TcpListener;

#[derive(Parser)]
enum Command {
    /// Serve Cloudflare's API and edge, with the account, zone and token of examples/
    Cloudflare,
    Cloudflared(Cloudflared),
    /// Answer each request with what it held
    Origin {
        name: String,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    install_crypto_provider();
    let stop = shutdown_signal()?;
    let listen = async |port| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
    match Command::parse() {
        Command::Cloudflare => {
            let (cloudflare, account, zone) = example_cloudflare();
            let edge = Edge::new(account, zone).serve(listen(TUNNEL_PORT).await?, listen(HTTP_PORT).await?);
            let _api = cloudflare.serve_at((Ipv4Addr::UNSPECIFIED, API_PORT).into())?;
            tokio::select! {
                ended = edge => ended,
                () = stop => Ok(()),
            }
        }
        Command::Cloudflared(command) => {
            let connector = Connector::bind(command).await?;
            let second_signal = async {
                shutdown_signal()?.await;
                shutdown_signal()?.await;
                Ok(())
            };
            tokio::select! {
                () = connector.run(stop) => Ok(()),
                ended = second_signal => ended,
            }
        }
        Command::Origin { name } => {
            Ok(axum::serve(listen(HTTP_PORT).await?, echo::router(name)).with_graceful_shutdown(stop).await?)
        }
    }
}
