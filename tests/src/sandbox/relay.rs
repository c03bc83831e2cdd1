//! A TCP relay on loopback, to put between one process and a server: it counts what passes, and can be cut.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use super::OrPanic;

pub struct Relay {
    address: SocketAddr,
    is_cut: watch::Sender<bool>,
    sent: Arc<AtomicUsize>,
    task: JoinHandle<()>,
}

impl Relay {
    pub async fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.or_panic();
        let (is_cut, sent) = (watch::Sender::new(false), Arc::new(AtomicUsize::new(0)));
        let address = listener.local_addr().or_panic();
        let (cut, counter) = (is_cut.subscribe(), sent.clone());
        let task = tokio::spawn(async move {
            let mut directions = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let Ok(upstream) = TcpStream::connect(server).await else { continue };
                let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), upstream.into_split());
                directions.spawn(pump(from_client, to_server, cut.clone(), counter.clone()));
                directions.spawn(pump(from_server, to_client, cut.clone(), Arc::default()));
            }
        });
        Self { address, is_cut, sent, task }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// From now on nothing arrives in either direction, and no connection closes, as in a real partition.
    pub fn cut(&self) {
        self.is_cut.send_replace(true);
    }

    /// The bytes that clients have sent through.
    pub fn sent(&self) -> usize {
        self.sent.load(Ordering::SeqCst)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn pump(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut is_cut: watch::Receiver<bool>,
    counter: Arc<AtomicUsize>,
) -> Option<()> {
    let mut buffer = Vec::with_capacity(16 * 1024);
    while from.read_buf(&mut buffer).await.ok()? > 0 {
        is_cut.wait_for(|is_cut| !is_cut).await.ok()?;
        counter.fetch_add(buffer.len(), Ordering::SeqCst);
        to.write_all(&buffer).await.ok()?;
        buffer.clear();
    }
    None
}
