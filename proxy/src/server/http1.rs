//! A visitor's HTTP/1.1 connection, which is what cloudflared opens.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::Poll;
use std::time::SystemTime;

use http::header::{CONNECTION, DATE};
use http::{HeaderValue, StatusCode, Version};
use hyper::body::Body as _;
use tokio_util::either::Either;
use tracing::debug;

use crate::exchange;
use crate::http1::{self, Body, Framing, HeadError, Progress, Refusal, Wire};
use crate::inbound::Inbound;
use crate::message::{Headers, hop};
use crate::socket::Socket;
use crate::worker::Downstream;

const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

pub(super) async fn serve(downstream: &Rc<Downstream>, socket: Socket) {
    let wire = Rc::new(Wire::new(Either::Left(socket)));
    let switched = downstream.obey(pin!(serve_requests(downstream, &wire)), None).await;
    // A session is never idle, and a drain waits for it.
    if let Some(backend) = switched.flatten() {
        Box::pin(exchange::join_websocket(&wire, &backend, &downstream.worker.state.metrics)).await;
    }
}

/// Ends when the connection is to close, or with the backend's connection if it becomes a WebSocket.
async fn serve_requests(downstream: &Rc<Downstream>, wire: &Rc<Wire>) -> Option<Rc<Wire>> {
    loop {
        let mut searched = 0;
        let (request, shape) =
            match poll_fn(|context| wire.poll_head(context, &mut searched, http1::parse_request)).await {
                Ok(head) => head,
                Err(HeadError::Io(_)) => return None,
                Err(HeadError::Refused(refusal)) => {
                    Box::pin(refuse(wire, refusal)).await;
                    return None;
                }
            };
        let (method, is_http11) = (request.method.clone(), request.version == Version::HTTP_11);
        let body = Body::new(wire, shape.framing);
        let expects_continue =
            is_http11 && !body.is_end_stream() && hop::has_token(&request.headers, "expect", "100-continue");

        let mut response = {
            let mut answer = pin!(exchange::handle(downstream.clone(), request, Inbound::Http1(body)));
            // The proxy's own answers come at once, and need no body.
            let at_once = if expects_continue { futures::poll!(&mut answer) } else { Poll::Pending };
            match at_once {
                Poll::Ready(response) => response,
                Poll::Pending => {
                    if expects_continue {
                        wire.write(CONTINUE).await.ok()?;
                    }
                    unless_closed(wire, answer).await?
                }
            }
        };

        let framing = match response.body.size_hint().exact() {
            _ if Framing::is_bodiless(&method, response.status) => Framing::None,
            Some(length) => Framing::Length(length),
            None if is_http11 => Framing::Chunked,
            None => Framing::UntilClose,
        };
        let is_switch = response.status == StatusCode::SWITCHING_PROTOCOLS;
        // Otherwise cloudflared could send another visitor's request behind an upload that nobody reads.
        let goes_on = shape.keeps_alive
            && is_http11
            && wire.progress() == Progress::Complete
            && !downstream.worker.state.is_draining();
        let head = finish_head(response.status, &mut response.headers, framing, goes_on || is_switch);
        unless_closed(wire, pin!(http1::send(wire, head, framing, &mut response.body))).await?.ok()?;
        if let Some(backend) = response.body.into_websocket() {
            return Some(backend);
        }
        if !goes_on {
            // A backend that answered early may still be taking the upload, and a drain waits for that.
            downstream.begin_request();
            wire.shut_down().await;
            unless_closed(wire, pin!(poll_fn(|context| wire.poll_settled(context)))).await;
            return None;
        }
    }
}

/// Gives up `work` when the visitor leaves, which frees the backend.
fn unless_closed<F: Future>(wire: &Wire, mut work: Pin<&mut F>) -> impl Future<Output = Option<F::Output>> {
    poll_fn(move |context| match work.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => wire.poll_closed(context).map(|()| None),
    })
}

fn finish_head(status: StatusCode, headers: &mut Headers, framing: Framing, goes_on: bool) -> Vec<u8> {
    if headers.get("date").is_none()
        && let Ok(now) = httpdate::fmt_http_date(SystemTime::now()).try_into()
    {
        headers.append(&DATE, &now);
    }
    if !goes_on {
        headers.append(&CONNECTION, &HeaderValue::from_static("close"));
    }
    http1::response_head(status, headers, framing)
}

async fn refuse(wire: &Wire, refusal: Refusal) {
    debug!(%refusal, "a request is refused");
    // The connection closes whether the visitor takes this or not.
    let _ = wire.write(&*finish_head(refusal.status(), &mut Headers::default(), Framing::Length(0), false)).await;
}
