//! A WebSocket after its handshake: bytes pass both ways, unread.

use std::sync::atomic::Ordering::Relaxed;

use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, Response};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::copy_bidirectional;
use tokio::task::spawn_local;

use super::Download;
use super::meter::Meter;
use crate::message::hop;
use crate::upstream::Failure;

/// Turns the backend's 101 into the visitor's, and joins the two connections once both have switched.
pub fn accept(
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

    // The session holds the client, so that a drain waits for it.
    let client = meter.client.clone();
    spawn_local(async move {
        let Ok((visitor, backend)) = tokio::try_join!(visitor, backend) else { return };
        let sessions = &client.worker.state.metrics.websockets;
        sessions.fetch_add(1, Relaxed);
        // An error is one side going away, which the other learns when its connection closes.
        let _ = copy_bidirectional(&mut TokioIo::new(visitor), &mut TokioIo::new(backend)).await;
        sessions.fetch_sub(1, Relaxed);
    });
    Ok(response.map(|_| Download::empty()))
}
