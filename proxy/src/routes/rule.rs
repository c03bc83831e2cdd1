//! What a rule does with a request, and which of its backends gets it.

use std::time::Duration;

use flaregate_shared::proxy as wire;
use http::StatusCode;

use crate::filters::Filters;
use crate::split::TrafficSplit;

/// A route cannot turn one request into a flood.
const MOST_RETRIES: u32 = 10;
const DEFAULT_BACKOFF_MS: u64 = 25;

#[derive(Default)]
pub(crate) struct Rule {
    pub filters: Filters,
    backends: Box<[Backend]>,
    split: TrafficSplit,
    pub request_timeout: Option<Duration>,
    pub attempt_timeout: Option<Duration>,
    pub spares_body: bool,
    pub retry: Option<Box<Retry>>,
}

pub(crate) struct Backend {
    /// The sum of the weights up to and including its own.
    below: u64,
    /// The position of its upstream, or the status that its share is answered with.
    pub target: Result<usize, StatusCode>,
    pub filters: Filters,
}

pub(crate) struct Retry {
    pub codes: Vec<u16>,
    pub retries: u32,
    pub backoff: Duration,
}

impl Rule {
    /// A filter that does not compile is never skipped: its rule, or its backend's share, answers 500.
    pub(crate) fn compile(rule: &wire::Rule, faults: &mut Vec<String>) -> Self {
        let mut compile_filters = |filters: &[wire::Filter]| {
            Filters::compile(filters).map_err(|fault| faults.push(format!("{}: {fault}", rule.name))).ok()
        };
        let Some(filters) = compile_filters(&rule.filters) else { return Self::default() };
        let mut below = 0;
        let backends = rule.backends.iter().filter(|backend| backend.weight > 0).map(|backend| {
            below += u64::from(backend.weight);
            let filters = compile_filters(&backend.filters);
            let target = match (backend.target, &filters) {
                (wire::BackendTarget::Upstream(position), Some(_)) => Ok(position),
                (wire::BackendTarget::Status(code), _) => Err(final_status(code)),
                (_, None) => Err(StatusCode::INTERNAL_SERVER_ERROR),
            };
            Backend { below, target, filters: filters.unwrap_or_default() }
        });
        let limit = |milliseconds: u64| (milliseconds > 0).then(|| duration(milliseconds));
        let retry = rule.retry.as_ref().map(|retry| Retry {
            codes: retry.codes.clone(),
            retries: retry.attempts.unwrap_or(1).min(MOST_RETRIES),
            backoff: duration(retry.backoff_ms.unwrap_or(DEFAULT_BACKOFF_MS)),
        });
        Self {
            filters,
            backends: backends.collect(),
            split: TrafficSplit::default(),
            request_timeout: limit(rule.timeouts.request_ms),
            attempt_timeout: limit(rule.timeouts.backend_request_ms),
            spares_body: rule.spares_body,
            retry: retry.map(Box::new),
        }
    }

    pub(crate) fn choose_backend(&self) -> Option<&Backend> {
        match &*self.backends {
            [] | [_] => self.backends.first(),
            [.., last] => {
                let drawn = self.split.draw(last.below);
                self.backends.iter().find(|backend| drawn < backend.below)
            }
        }
    }
}

/// Capped at 49 days, so that adding it to the clock cannot overflow.
fn duration(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds.min(u32::MAX.into()))
}

fn final_status(code: u16) -> StatusCode {
    StatusCode::from_u16(code)
        .ok()
        .filter(|status| !status.is_informational())
        .unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}
