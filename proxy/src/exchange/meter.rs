//! Counts a request once, however it ends.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::StatusCode;
use tokio::time::Instant;

use crate::metrics::{Reason, Series};
use crate::worker::Downstream;

pub(crate) struct Meter {
    pub downstream: Rc<Downstream>,
    pub series: Arc<Series>,
    pub started: Instant,
    pub status: Option<StatusCode>,
}

impl Meter {
    pub(crate) fn start(downstream: Rc<Downstream>) -> Self {
        let metrics = &downstream.worker.state.metrics;
        metrics.in_flight.fetch_add(1, Relaxed);
        downstream.begin_request();
        Self { series: metrics.unmatched.clone(), downstream, started: Instant::now(), status: None }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        // Only a wait for a backend can be cut short.
        if self.status.is_none() {
            self.series.count_error(Reason::Canceled);
        }
        self.series.count_request(self.status, self.started.elapsed());
        self.downstream.worker.state.metrics.in_flight.fetch_sub(1, Relaxed);
        self.downstream.end_request();
    }
}
