//! One attempt at a request: which endpoint gets it, and the failures that are safe to hide from the visitor.

use std::rc::Rc;

use flaregate_shared::proxy::Protocol;
use tokio::time::{Instant, timeout_at};

use super::dial::Connection;
use super::pool::Held;
use super::upload::{Upload, UploadBody};
use super::{Cause, Checkout, Endpoints, Failure, Pool, Unanswered, Upstream};
use crate::http1::Wire;
use crate::inbound::Inbound;
use crate::message::{Head, Response, hop};

pub(crate) async fn send(
    upstream: &Upstream,
    endpoints: &Endpoints,
    (head, upload): (&Head, &mut Upload),
    deadline: Option<Instant>,
) -> Result<(Response<Inbound>, Checkout), Failure> {
    let mut pool = endpoints.choose(upstream, head)?;
    let mut is_first = true;
    loop {
        let idle = if is_first { pool.reuse() } else { None };
        let ((mut checkout, was_reused), taker) = match idle {
            Some(checkout) => ((checkout, true), pool),
            None => {
                let connect = async |next: &Rc<Pool>| match is_first.then(|| next.reuse()).flatten() {
                    Some(checkout) => Ok((checkout, true)),
                    None => Ok((upstream.in_time(next.open(upstream)).await?, false)),
                };
                Box::pin(by(deadline, endpoints.fail_over(pool, connect))).await??
            }
        };
        pool = taker;
        // Silence may be that of a connection which has died unnoticed, and which would take the retries too.
        let answer = by(deadline, exchange(&mut checkout, head, upload)).await;
        let Unanswered { failure, cause } = match answer.inspect_err(|_| pool.retire(&checkout))? {
            Ok(response) => return Ok((response, checkout)),
            Err(unanswered) => unanswered,
        };
        let may_resend = match cause {
            Cause::Request => return Err(failure),
            Cause::Refused => true,
            // A backend may close an idle connection just as a request sets out.
            Cause::Unsent => was_reused,
            Cause::Closed => was_reused && head.method.is_idempotent(),
        };
        pool.retire(&checkout);
        if !(std::mem::take(&mut is_first) && may_resend && upload.can_repeat()) {
            return Err(failure);
        }
    }
}

async fn exchange(checkout: &mut Checkout, head: &Head, upload: &mut Upload) -> Result<Response<Inbound>, Unanswered> {
    match &mut checkout.0 {
        Held::Connection(connection, _) => {
            Ok(connection.send(head, upload.next_attempt().ok_or(Failure::Upload)?).await?)
        }
        Held::Stream(slot) => Box::pin(slot.send(head, upload)).await,
    }
}

pub(crate) async fn by<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Result<T, Failure> {
    match deadline {
        Some(deadline) => Box::pin(timeout_at(deadline, work)).await.map_err(|_| Failure::Timeout),
        None => Ok(work.await),
    }
}

/// Sends the handshake on a connection of its own, which ends with the response or the session.
pub(crate) async fn open_websocket(
    upstream: &Upstream,
    endpoints: &Endpoints,
    head: &mut Head,
) -> Result<(Response<Inbound>, Rc<Wire>), Failure> {
    let dial = async |pool: &Rc<Pool>| upstream.in_time(upstream.dial(pool.endpoint, Protocol::Http1)).await;
    let (Connection::Http1(mut connection), _) = endpoints.fail_over(endpoints.choose(upstream, head)?, dial).await?
    else {
        return Err(Failure::Protocol("it chose HTTP/2, which was not offered"));
    };
    hop::upgrade_to_websocket(&mut head.headers);
    Ok((connection.send(head, UploadBody::Empty).await?, connection.wire))
}
