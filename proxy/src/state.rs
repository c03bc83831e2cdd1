//! The table in force, and which table may replace it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use flaregate_shared::proxy::{AuthToken, Source, Status, Table};
use parking_lot::Mutex;
use tracing::{info, warn};

use crate::metrics::Metrics;
use crate::routes::Routes;

#[derive(Default)]
pub(crate) struct State {
    pub token: Option<AuthToken>,
    pub metrics: Arc<Metrics>,
    current: Mutex<(Option<Arc<Routes>>, Status)>,
    /// Counts swaps, so that a worker learns of one without taking the lock.
    generation: AtomicU64,
    /// Held while a table compiles, so that versions are checked and installed in one order.
    installing: Mutex<()>,
    draining: AtomicBool,
}

/// The table in force outranks the one offered.
pub(crate) struct Outranked;

impl State {
    pub(crate) fn new(token: Option<AuthToken>) -> Self {
        Self { token, ..Self::default() }
    }

    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub(crate) fn routes(&self) -> Option<Arc<Routes>> {
        self.current.lock().0.clone()
    }

    pub(crate) fn status(&self) -> Status {
        Status { ready: self.is_ready(), ..self.current.lock().1.clone() }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.generation() > 0 && !self.is_draining()
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    pub(crate) fn begin_drain(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    /// Compiles `table` and swaps it in. Requests under way finish on the table that they began with.
    pub(crate) fn install(&self, table: Table, source: Source) -> Result<(), Outranked> {
        let _turn = self.installing.lock();
        let version = table.version;
        if !may_replace(&self.status(), source, version) {
            return Err(Outranked);
        }
        let hosts = table.hosts.len();
        let (routes, faults) = Routes::compile(table, self.routes().as_deref(), &self.metrics);
        let known = self.status().faults;
        for fault in faults.iter().filter(|fault| !known.contains(fault)) {
            warn!(fault, "part of the table cannot be used");
        }
        let status = Status { version, ready: true, source: Some(source), faults };
        let _previous = std::mem::replace(&mut *self.current.lock(), (Some(Arc::new(routes)), status));
        self.generation.fetch_add(1, Ordering::Release);
        info!(version, ?source, hosts, "serving a new table");
        Ok(())
    }
}

fn may_replace(current: &Status, source: Source, version: u64) -> bool {
    match (current.source, source) {
        (None, _) | (Some(Source::Stored), Source::Pushed) => true,
        (Some(Source::Pushed), Source::Pushed) => version >= current.version,
        _ => false,
    }
}
