//! The traffic ports. One thread accepts, and deals connections to the workers in turn.

mod client;
pub mod limits;
mod trailers;
mod worker;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use std::{io, net, thread};

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::runtime::{self, LocalOptions};
use tokio::sync::mpsc;
use tracing::warn;

pub use client::Client;
pub use trailers::Trailers;
pub use worker::View;

use self::worker::Worker;
use crate::state::State;

/// How long to wait for a descriptor to come free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Port {
    Open,
    /// cloudflared sends here only what passed its JWT check.
    Access,
}

type Accepted = (net::TcpStream, Port);

pub struct Workers {
    inboxes: Vec<mpsc::UnboundedSender<Accepted>>,
    /// Closes when the last worker has ended.
    running: mpsc::Receiver<()>,
}

impl Workers {
    pub fn start(threads: usize, state: &Arc<State>) -> io::Result<Self> {
        let (alive, running) = mpsc::channel(1);
        let start = |number| {
            let (inbox, connections) = mpsc::unbounded_channel();
            let (state, alive) = (state.clone(), alive.clone());
            thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
                match runtime::Builder::new_current_thread().enable_all().build_local(LocalOptions::default()) {
                    Ok(runtime) => {
                        runtime.block_on(Worker::run(state, connections));
                        drop(alive);
                    }
                    Err(error) => warn!(%error, "a worker cannot start"),
                }
            })?;
            Ok(inbox)
        };
        Ok(Self { inboxes: (0..threads).map(start).collect::<io::Result<_>>()?, running })
    }

    /// Ends only if a worker has. Dropping the future closes the listeners.
    pub async fn accept(&self, mut listeners: Vec<(TcpListener, Port)>) -> anyhow::Result<()> {
        for inbox in self.inboxes.iter().cycle() {
            // So that a busy port cannot starve the other.
            listeners.reverse();
            let (accepted, port) = poll_fn(|context| {
                let mut polled =
                    listeners.iter().map(|(listener, port)| listener.poll_accept(context).map(|a| (a, *port)));
                polled.find(Poll::is_ready).unwrap_or(Poll::Pending)
            })
            .await;
            match accepted.and_then(|(stream, _)| stream.into_std()) {
                Ok(stream) => inbox.send((stream, port)).ok().context("a worker thread has stopped")?,
                Err(error) => {
                    warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
        Ok(())
    }

    pub async fn drain(mut self, limit: Duration) {
        self.inboxes.clear();
        if tokio::time::timeout(limit, self.running.recv()).await.is_err() {
            warn!("--drain-timeout has passed; closing the connections that are still open");
        }
    }
}

/// Keeps HTTP/2's tasks on the worker's thread.
#[derive(Clone, Copy)]
pub struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, future: F) {
        tokio::task::spawn_local(future);
    }
}
