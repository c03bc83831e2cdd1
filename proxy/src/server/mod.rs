//! The traffic ports. One thread accepts, and deals connections to the workers in turn.

mod connection;
mod http1;
mod http2;

use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use std::{io, net, thread};

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::runtime::{self, LocalOptions};
use tokio::sync::mpsc;
use tracing::warn;

use crate::limits::{DRAIN_POLL, SWEEP_PERIOD};
use crate::state::State;
use crate::worker::{Downstream, Port, Worker};

/// How long to wait for a descriptor to come free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type Accepted = (net::TcpStream, Port);

pub(crate) struct Workers {
    inboxes: Vec<mpsc::UnboundedSender<Accepted>>,
    /// Closes when the last worker has ended.
    running: mpsc::Receiver<()>,
}

impl Workers {
    pub(crate) fn start(threads: usize, state: &Arc<State>) -> io::Result<Self> {
        let (alive, running) = mpsc::channel(1);
        let start = |number| {
            let (inbox, connections) = mpsc::unbounded_channel();
            let (state, alive) = (state.clone(), alive.clone());
            thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
                match runtime::Builder::new_current_thread().enable_all().build_local(LocalOptions::default()) {
                    Ok(runtime) => {
                        runtime.block_on(work(state, connections));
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
    pub(crate) async fn accept(&self, mut listeners: Vec<(TcpListener, Port)>) -> anyhow::Result<()> {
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

    pub(crate) async fn drain(mut self, limit: Duration) {
        self.inboxes.clear();
        if tokio::time::timeout(limit, self.running.recv()).await.is_err() {
            warn!("--drain-timeout has passed; closing the connections that are still open");
        }
    }
}

/// One worker's life: it serves until `connections` closes, and then until the open ones have finished.
async fn work(state: Arc<State>, mut connections: mpsc::UnboundedReceiver<Accepted>) {
    let worker = Rc::new(Worker::new(state));
    let mut downstreams: Vec<Weak<Downstream>> = Vec::new();
    let mut sweeps = tokio::time::interval(SWEEP_PERIOD);
    sweeps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            accepted = connections.recv() => match accepted {
                Some((stream, port)) => downstreams.push(connection::spawn(Downstream::new(worker.clone(), port), stream)),
                None => break,
            },
            _ = sweeps.tick() => {
                downstreams.retain(|downstream| downstream.upgrade().inspect(|downstream| downstream.sweep()).is_some());
                worker.sweep();
            }
        }
    }
    while downstreams.iter().any(|downstream| downstream.strong_count() > 0) {
        downstreams.iter().filter_map(Weak::upgrade).for_each(|downstream| downstream.drain());
        tokio::time::sleep(DRAIN_POLL).await;
    }
}
