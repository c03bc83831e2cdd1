//! Traffic through the built proxy: beside nginx, behind the real cloudflared, and to visitors who stop reading.

mod nginx;
pub mod pod;
pub mod proxy;
mod rig;
mod sites;
pub mod stalled;

use std::net::SocketAddr;

use axum::serve::ListenerExt;
use flaregate_tests::edge::echo;
use tokio::net::TcpListener;

pub async fn serve_echo(address: SocketAddr) -> std::io::Result<()> {
    let listener = TcpListener::bind(address).await?.tap_io(|stream| _ = stream.set_nodelay(true));
    axum::serve(listener, echo::router("echo".to_owned())).await
}
