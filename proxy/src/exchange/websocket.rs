//! A WebSocket after its handshake: bytes pass both ways, unread.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, Response};
use hyper::body::Incoming;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy, split};
use tokio::task::spawn_local;

use super::Download;
use super::meter::Meter;
use crate::message::hop;
use crate::upstream::Failure;

/// How long one side may go on sending once the other has closed.
const LAST_WORDS: Duration = Duration::from_secs(5);

/// Turns the backend's 101 into the visitor's, and joins the two connections once both have switched.
pub(crate) fn accept(
    mut response: Response<Incoming>,
    visitor: OnUpgrade,
    meter: &Meter,
) -> Result<Response<Download>, Failure> {
    let backend = hyper::upgrade::on(&mut response);
    let headers = response.headers_mut();
    if !hop::has_token(headers, &UPGRADE, "websocket") || hop::strip(headers).is_err() {
        return Err(Failure::Protocol("it switched to another protocol than WebSocket"));
    }
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));

    // The session holds the downstream, so that a drain waits for it.
    let downstream = meter.downstream.clone();
    spawn_local(async move {
        let Ok((visitor, backend)) = tokio::try_join!(visitor, backend) else { return };
        let sessions = &downstream.worker.state.metrics.websockets;
        sessions.fetch_add(1, Relaxed);
        join(visitor, backend).await;
        sessions.fetch_sub(1, Relaxed);
    });
    Ok(response.map(|_| Download::empty()))
}

async fn join(visitor: Upgraded, backend: Upgraded) {
    let [(from_visitor, to_visitor), (from_backend, to_backend)] =
        [visitor, backend].map(|side| split(TokioIo::new(side)));
    let (mut up, mut down) = (pin!(pass(from_visitor, to_backend)), pin!(pass(from_backend, to_visitor)));
    let rest = tokio::select! {
        () = &mut up => down,
        () = &mut down => up,
    };
    let _ = tokio::time::timeout(LAST_WORDS, rest).await;
}

/// An error is one side going away, which the other learns when its connection closes.
async fn pass(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    let _ = copy(&mut from, &mut to).await;
    let _ = to.shutdown().await;
}
