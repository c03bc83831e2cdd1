//! What a worker knows of one connection, from cloudflared or from whoever else can reach the port, and when it closes it.

use std::cell::{Cell, OnceCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, Waker};

use super::Worker;
use crate::limits::{IDLE_CLIENT_SWEEPS, IDLE_DRAIN_POLLS};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Port {
    Open,
    /// cloudflared sends here only what passed its JWT check.
    Access,
}

pub(crate) struct Downstream {
    pub worker: Rc<Worker>,
    pub port: Port,
    pub is_http2: Cell<bool>,
    requests: Cell<u32>,
    idle_sweeps: Cell<u32>,
    order: Cell<Option<Order>>,
    waker: OnceCell<Waker>,
}

#[derive(Clone, Copy)]
enum Order {
    /// Finish the requests under way, and take no more.
    Close,
    Abort,
}

impl Downstream {
    pub(crate) fn new(worker: Rc<Worker>, port: Port) -> Rc<Self> {
        let (requests, idle_sweeps, order, waker, is_http2) = Default::default();
        Rc::new(Self { worker, port, is_http2, requests, idle_sweeps, order, waker })
    }

    /// Runs `work` until it ends or is ordered to. `close` begins a graceful end, if it has one.
    pub(crate) async fn obey<F: Future>(
        &self,
        mut work: Pin<&mut F>,
        close: Option<fn(Pin<&mut F>)>,
    ) -> Option<F::Output> {
        poll_fn(|context| {
            self.waker.get_or_init(|| context.waker().clone());
            match (self.order.take(), close) {
                (Some(Order::Close), Some(close)) => close(work.as_mut()),
                (Some(_), _) => return Poll::Ready(None),
                (None, _) => {}
            }
            work.as_mut().poll(context).map(Some)
        })
        .await
    }

    pub(crate) fn begin_request(&self) {
        self.requests.set(self.requests.get() + 1);
        self.idle_sweeps.set(0);
    }

    pub(crate) fn end_request(&self) {
        self.requests.set(self.requests.get().saturating_sub(1));
    }

    /// A head that never completes counts as idleness too.
    pub(crate) fn sweep(&self) {
        let idle = self.count_idleness();
        if idle > IDLE_CLIENT_SWEEPS {
            self.give(Order::Abort);
        } else if idle == IDLE_CLIENT_SWEEPS {
            self.close();
        } else if idle == 0 {
            // While a backend takes no more of an upload, nothing else has the connection look whether it was reset.
            self.wake();
        }
    }

    /// HTTP/1.1 can announce a close only in a response. Closing without one would lose a request that is on its way, so
    /// that waits until the connection has been quiet for a while.
    pub(crate) fn drain(&self) {
        if self.is_http2.get() || self.count_idleness() >= IDLE_DRAIN_POLLS {
            self.close();
        }
    }

    fn count_idleness(&self) -> u32 {
        let idle = if self.requests.get() == 0 { self.idle_sweeps.get().saturating_add(1) } else { 0 };
        self.idle_sweeps.set(idle);
        idle
    }

    fn close(&self) {
        self.give(Order::Close);
    }

    fn give(&self, order: Order) {
        self.order.set(Some(order));
        self.wake();
    }

    fn wake(&self) {
        if let Some(waker) = self.waker.get() {
            waker.wake_by_ref();
        }
    }
}
