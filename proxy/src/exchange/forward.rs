//! Gets a response from a backend within a rule's timeouts and retries, and sends copies to mirrors.

use std::rc::Rc;
use std::time::Duration;

use http::StatusCode;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::debug;

use super::meter::Meter;
use super::{Download, websocket};
use crate::inbound::Inbound;
use crate::message::{Head, Response, hop};
use crate::routes::{Retry, Rule};
use crate::upstream::{self, Checkout, Failure, Upload, Upstream};
use crate::worker::WorkerTable;

const MIRROR_TIMEOUT: Duration = Duration::from_secs(5);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Forward<'a> {
    pub view: &'a WorkerTable,
    pub rule: &'a Rule,
    pub meter: &'a Meter,
}

impl Forward<'_> {
    pub(crate) async fn request(
        &self,
        position: usize,
        head: &mut Head,
        upload: &mut Upload,
    ) -> Result<Response<Download>, StatusCode> {
        let (upstream, endpoints) = self.view.upstream(position).ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
        upstream.address(head)?;
        let mut retries = 0;
        loop {
            let deadline = self.attempt_deadline();
            let outcome = upstream::send(upstream, endpoints, (head, upload), deadline).await;
            let deadline = deadline.filter(|_| !self.rule.spares_body);
            let outcome = outcome.and_then(|(response, checkout)| receive(response, Some(checkout), deadline));
            if let Err(failure) = &outcome {
                self.report(upstream, failure, false);
            }
            match self.rule.retry.as_deref() {
                Some(retry) if retries < retry.retries && calls_for(retry, &outcome) && upload.can_repeat() => {
                    drop(outcome);
                    upload.abandon_attempt();
                    retries += 1;
                    // Up to half as long again, so that requests that failed together do not come back together.
                    let resume = Instant::now() + retry.backoff.mul_f64(rand::random_range(1.0..1.5));
                    let too_late = self.request_deadline().filter(|deadline| *deadline <= resume);
                    Box::pin(sleep_until(too_late.unwrap_or(resume))).await;
                    if too_late.is_some() {
                        return Err(StatusCode::GATEWAY_TIMEOUT);
                    }
                }
                _ => return outcome.map_err(|failure| failure.status()),
            }
        }
    }

    pub(crate) async fn websocket(&self, position: usize, head: &mut Head) -> Result<Response<Download>, StatusCode> {
        let (upstream, endpoints) = self.view.upstream(position).ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
        upstream.address(head)?;
        let deadline = self.attempt_deadline().unwrap_or(self.meter.started + HANDSHAKE_TIMEOUT);
        let outcome = upstream::by(Some(deadline), upstream::open_websocket(upstream, endpoints, head))
            .await
            .flatten()
            .and_then(|(response, backend)| {
                if response.status == StatusCode::SWITCHING_PROTOCOLS {
                    websocket::accept(response.headers, backend)
                } else {
                    receive(response, None, Some(deadline))
                }
            });
        outcome.inspect_err(|failure| self.report(upstream, failure, true)).map_err(|failure| failure.status())
    }

    fn request_deadline(&self) -> Option<Instant> {
        self.rule.request_timeout.map(|limit| self.meter.started + limit)
    }

    fn attempt_deadline(&self) -> Option<Instant> {
        self.rule.attempt_timeout.map(|limit| Instant::now() + limit).into_iter().chain(self.request_deadline()).min()
    }

    fn report(&self, upstream: &Upstream, failure: &Failure, websocket: bool) {
        if let Some(reason) = failure.reason(websocket) {
            self.meter.series.count_error(reason);
        }
        self.meter.downstream.worker.log_failure(upstream, failure);
    }
}

fn calls_for(retry: &Retry, outcome: &Result<Response<Download>, Failure>) -> bool {
    match outcome {
        Ok(response) => retry.codes.contains(&response.status.as_u16()),
        Err(failure) => !matches!(failure, Failure::NoEndpoint | Failure::Upload),
    }
}

fn receive(
    mut response: Response<Inbound>,
    checkout: Option<Checkout>,
    deadline: Option<Instant>,
) -> Result<Response<Download>, Failure> {
    if response.status.is_informational() {
        return Err(Failure::Protocol("it switched protocols unasked"));
    }
    hop::strip(&mut response.headers);
    Ok(response.map(|body| Download::from_backend(body, checkout, deadline)))
}

/// Sends a copy in the background. Whatever becomes of it, the visitor's request does not notice.
pub(crate) fn mirror(view: &Rc<WorkerTable>, position: usize, mut head: Head, upload: &Upload) {
    let (Some(mut upload), Some(permit)) = (upload.copy(), view.mirror_permit()) else { return };
    let view = view.clone();
    spawn_local(async move {
        let _permit = permit;
        let Some((upstream, endpoints)) = view.upstream(position) else { return };
        let copy = async {
            upstream.address(&mut head).map_err(|_| Failure::Protocol("the target is too long"))?;
            let (response, checkout) = upstream::send(upstream, endpoints, (&head, &mut upload), None).await?;
            receive(response, Some(checkout), None)?.body.discard().await;
            Ok(())
        };
        if let Err(failure) = timeout(MIRROR_TIMEOUT, copy).await.unwrap_or(Err(Failure::Timeout)) {
            debug!(backend = upstream.name(), %failure, "a mirrored request failed");
        }
    });
}
