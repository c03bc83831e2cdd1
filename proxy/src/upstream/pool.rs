//! One worker's connections to backends.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use flaregate_shared::proxy::Protocol;
use foldhash::HashMap;
use tokio::sync::Mutex;
use tokio::task::spawn_local;

use super::dial::Connection;
use super::http1::Http1;
use super::http2::{Http2, Slot};
use super::{Failure, Identity, Upstream};
use crate::limits::IDLE_BACKEND_SWEEPS;

const MOST_IDLE: usize = 256;
/// About half a minute, by when Kubernetes has usually noticed a dead node.
const AVOIDED_SWEEPS: u32 = 3;

type Key = (Arc<Identity>, Option<SocketAddr>);

#[derive(Default)]
pub(crate) struct Pools(RefCell<HashMap<Key, Rc<Pool>>>);

impl Pools {
    pub(super) fn get(&self, upstream: &Upstream, endpoint: Option<SocketAddr>) -> Rc<Pool> {
        let mut pools = self.0.borrow_mut();
        pools
            .entry((upstream.identity.clone(), endpoint))
            .or_insert_with(|| Rc::new(Pool { endpoint, ..Pool::default() }))
            .clone()
    }

    /// Closes connections that have been idle for long, and forgets the empty pools that no table uses.
    pub(crate) fn sweep(&self) {
        self.0.borrow_mut().retain(|_, pool| pool.sweep() > 0 || Rc::strong_count(pool) > 1);
    }
}

/// The connections to one endpoint. Each is kept with the sweep in which it was last used.
#[derive(Default)]
pub(crate) struct Pool {
    pub(super) endpoint: Option<SocketAddr>,
    idle: RefCell<VecDeque<(Http1, u32)>>,
    /// Every request on one of these holds a reference to it.
    multiplexed: RefCell<Vec<(Rc<Http2>, u32)>>,
    /// Makes a burst of requests wait for one HTTP/2 connection, and not open one each.
    dialling: Mutex<()>,
    speaks_http1: Cell<bool>,
    sweeps: Cell<u32>,
    /// For how many more sweeps other endpoints are preferred.
    avoided_for: Cell<u32>,
}

impl Pool {
    pub(super) fn reuse(self: &Rc<Self>) -> Option<Checkout> {
        // The most recent is the least likely to have been closed by the backend.
        while let Some((connection, _)) = self.idle.borrow_mut().pop_back() {
            if connection.is_idle() {
                return Some(Checkout(Held::Connection(connection, self.clone())));
            }
        }
        let mut multiplexed = self.multiplexed.borrow_mut();
        multiplexed.retain(|(shared, _)| !shared.is_closed());
        let (shared, used) =
            multiplexed.iter_mut().find(|(shared, _)| Rc::strong_count(shared) <= shared.capacity())?;
        *used = self.sweeps.get();
        Some(Checkout(Held::Stream(Slot::on(shared.clone()))))
    }

    pub(super) async fn open(self: &Rc<Self>, upstream: &Upstream) -> Result<Checkout, Failure> {
        let protocol = upstream.identity.settings.protocol;
        let mut _turn = None;
        if protocol != Protocol::Http1 && !self.speaks_http1.get() {
            _turn = Some(self.dialling.lock().await).filter(|_| !self.speaks_http1.get());
            if let Some(checkout) = self.reuse() {
                return Ok(checkout);
            }
        }
        let connection = upstream.dial(self.endpoint, protocol).await?;
        self.speaks_http1.set(matches!(connection, Connection::Http1(_)));
        Ok(match connection {
            Connection::Http1(connection) => Checkout(Held::Connection(connection, self.clone())),
            Connection::Http2(connection) => {
                let shared = Rc::new(connection);
                self.multiplexed.borrow_mut().push((shared.clone(), self.sweeps.get()));
                Checkout(Held::Stream(Slot::on(shared)))
            }
        })
    }

    pub(super) fn is_avoided(&self) -> bool {
        self.avoided_for.get() > 0
    }

    pub(super) fn set_avoided(&self, is_avoided: bool) {
        self.avoided_for.set(if is_avoided { AVOIDED_SWEEPS } else { 0 });
    }

    /// Gives an HTTP/2 connection that failed no more requests.
    pub(super) fn retire(&self, checkout: &Checkout) {
        if let Held::Stream(failed) = &checkout.0 {
            self.multiplexed.borrow_mut().retain(|(shared, _)| !failed.is_on(shared));
        }
    }

    fn keep(&self, connection: Http1) {
        if !connection.is_reusable() {
            return;
        }
        let mut idle = self.idle.borrow_mut();
        if idle.len() >= MOST_IDLE {
            idle.pop_front();
        }
        idle.push_back((connection, self.sweeps.get()));
    }

    /// Gives how many connections are left.
    fn sweep(&self) -> usize {
        let now = self.sweeps.get().wrapping_add(1);
        self.sweeps.set(now);
        self.avoided_for.set(self.avoided_for.get().saturating_sub(1));
        let is_recent = |used: u32| now.wrapping_sub(used) <= IDLE_BACKEND_SWEEPS;
        let (mut idle, mut multiplexed) = (self.idle.borrow_mut(), self.multiplexed.borrow_mut());
        idle.retain(|(connection, used)| is_recent(*used) && connection.is_idle());
        multiplexed.retain(|(shared, used)| (is_recent(*used) || Rc::strong_count(shared) > 1) && !shared.is_closed());
        idle.len() + multiplexed.len()
    }
}

/// The use of a connection for one exchange. Dropping it before [`Checkout::release`] ends the exchange at the backend.
pub(crate) struct Checkout(pub(super) Held);

pub(super) enum Held {
    Connection(Http1, Rc<Pool>),
    Stream(Rc<Slot>),
}

impl Checkout {
    /// Hands the connection back, once the response has been read to its end.
    pub(crate) fn release(self) {
        let Held::Connection(mut connection, pool) = self.0 else { return };
        if connection.is_uploading() {
            spawn_local(async move {
                connection.finish_upload().await;
                pool.keep(connection);
            });
        } else {
            pool.keep(connection);
        }
    }
}
