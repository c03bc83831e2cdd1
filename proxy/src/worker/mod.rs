//! One thread's share of the traffic, with its own view of the table and its own connections to backends.

mod downstream;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::warn;

pub(crate) use downstream::{Downstream, Port};

use crate::limits::MIRRORS_PER_WORKER;
use crate::routes::Routes;
use crate::state::State;
use crate::upstream::{Endpoints, Failure, Pools, Upstream};

/// A backend that is down would otherwise write a line for every request.
const FAILURE_LOG_GAP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Worker {
    pub state: Arc<State>,
    view: RefCell<(u64, Option<Rc<WorkerTable>>)>,
    pools: Rc<Pools>,
    /// Every mirrored request under way holds a reference.
    mirrors: Rc<()>,
    last_logged: Cell<Option<Instant>>,
}

/// A table, with this worker's pools for the upstreams that it has used.
pub(crate) struct WorkerTable {
    pub routes: Arc<Routes>,
    endpoints: Box<[OnceCell<Endpoints>]>,
    pools: Rc<Pools>,
    mirrors: Weak<()>,
}

impl Worker {
    pub(crate) fn new(state: Arc<State>) -> Self {
        Self { state, ..Self::default() }
    }

    pub(crate) fn sweep(&self) {
        // An idle worker would hold on to an old table.
        self.view();
        self.pools.sweep();
    }

    /// None until there is a table.
    pub(crate) fn view(&self) -> Option<Rc<WorkerTable>> {
        let generation = self.state.generation();
        let mut view = self.view.borrow_mut();
        if view.0 != generation {
            let fresh = self.state.routes().map(|routes| WorkerTable {
                endpoints: routes.upstreams.iter().map(|_| OnceCell::new()).collect(),
                routes,
                pools: self.pools.clone(),
                mirrors: Rc::downgrade(&self.mirrors),
            });
            *view = (generation, fresh.map(Rc::new));
        }
        view.1.clone()
    }

    pub(crate) fn log_failure(&self, upstream: &Upstream, failure: &Failure) {
        if !matches!(failure, Failure::Upload) && self.last_logged.get().is_none_or(|at| at.elapsed() > FAILURE_LOG_GAP)
        {
            self.last_logged.set(Some(Instant::now()));
            warn!(backend = upstream.name(), %failure, "a backend failed");
        }
    }
}

impl WorkerTable {
    pub(crate) fn upstream(&self, position: usize) -> Option<(&Upstream, &Endpoints)> {
        let upstream = self.routes.upstreams.get(position)?;
        Some((upstream, self.endpoints.get(position)?.get_or_init(|| Endpoints::new(upstream, &self.pools))))
    }

    /// None while too many copies are under way, as when a mirror is slow.
    pub(crate) fn mirror_permit(&self) -> Option<Rc<()>> {
        self.mirrors.upgrade().filter(|permit| Rc::strong_count(permit) <= MIRRORS_PER_WORKER + 1)
    }
}
