//! A WebSocket after its handshake: bytes pass both ways, unread.

use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::StatusCode;

use super::Download;
use crate::http1::{self, Body, Framing, Wire};
use crate::message::{Headers, Response, hop};
use crate::metrics::Metrics;
use crate::upstream::Failure;

/// How long one side may go on sending once the other has closed.
const LAST_WORDS: Duration = Duration::from_secs(5);

/// Turns the backend's 101 into the visitor's.
pub(super) fn accept(mut headers: Headers, backend: Rc<Wire>) -> Result<Response<Download>, Failure> {
    if !hop::has_token(&headers, "upgrade", "websocket") {
        return Err(Failure::Protocol("it switched to another protocol than WebSocket"));
    }
    hop::strip(&mut headers);
    hop::upgrade_to_websocket(&mut headers);
    Ok(Response { status: StatusCode::SWITCHING_PROTOCOLS, headers, body: Download::switched(backend) })
}

pub(crate) async fn join(visitor: &Rc<Wire>, backend: &Rc<Wire>, metrics: &Metrics) {
    metrics.websockets.fetch_add(1, Relaxed);
    let (mut up, mut down) = (pin!(pass(visitor, backend)), pin!(pass(backend, visitor)));
    let rest = tokio::select! {
        () = &mut up => down,
        () = &mut down => up,
    };
    let _ = tokio::time::timeout(LAST_WORDS, rest).await;
    metrics.websockets.fetch_sub(1, Relaxed);
}

/// An error is one side going away, which the other learns when its connection closes.
async fn pass(from: &Rc<Wire>, to: &Wire) {
    let _ = http1::send(to, Vec::new(), Framing::UntilClose, &mut Body::new(from, Framing::UntilClose)).await;
    to.shut_down().await;
}
