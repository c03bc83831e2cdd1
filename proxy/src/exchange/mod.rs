//! One request, from its head to the end of its response.

mod download;
mod forward;
mod meter;
mod websocket;

use std::borrow::Cow;
use std::convert::Infallible;
use std::rc::Rc;

use flaregate_shared::proxy::Scheme;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode, Version};
use hyper::body::{Body, Incoming};
use hyper::upgrade::OnUpgrade;

pub(crate) use download::Download;

use self::forward::Forward;
use self::meter::Meter;
use crate::filters::{Context, LocalReply};
use crate::message::{Head, Received, grpc, path, split_authority};
use crate::routes::{Entry, MatchInput, Routes, Rule};
use crate::upstream::Upload;
use crate::worker::{Downstream, Port};

struct Exchange {
    meter: Meter,
    is_grpc: bool,
    /// Whether an answer of the proxy's own ends the connection.
    leaves_body_unread: bool,
}

pub(crate) async fn handle(
    downstream: Rc<Downstream>,
    request: Request<Incoming>,
) -> Result<Response<Download>, Infallible> {
    let (head, body) = request.into_parts();
    let is_http11 = head.version == Version::HTTP_11;
    let leaves_body_unread = is_http11 && !body.is_end_stream();
    let mut exchange = Exchange { meter: Meter::start(downstream), is_grpc: false, leaves_body_unread };
    let mut response = match exchange.serve(head, body).await {
        Ok(response) => response,
        Err(status) => exchange.answer(status.into()),
    };
    // hyper would answer in the backend's version.
    *response.version_mut() = Version::HTTP_11;
    let (mut head, mut body) = response.into_parts();
    if is_http11 {
        if exchange.is_grpc {
            // Trailers need chunks.
            head.headers.remove(CONTENT_LENGTH);
            body.expect_trailers(grpc::take_trailers(&mut head.headers));
        }
        let downstream = &exchange.meter.downstream;
        body.splice_trailers(&downstream.trailers);
        if head.status == StatusCode::SWITCHING_PROTOCOLS {
            downstream.masking.stop();
        } else if downstream.worker.state.is_draining() {
            head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
    }
    exchange.meter.status = Some(head.status);
    body.meter = Some(exchange.meter);
    Ok(Response::from_parts(head, body))
}

impl Exchange {
    /// An error is a refusal before any rule has taken the request.
    async fn serve(&mut self, mut request: Parts, body: Incoming) -> Result<Response<Download>, StatusCode> {
        let upgrade = request.extensions.remove::<OnUpgrade>();
        let (received, mut head) = Received::begin(request, &mut self.is_grpc)?;
        let view = self.meter.downstream.worker.view().ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
        let (entry, rule) = self.route(&view.routes, &received, &head)?;

        let mut context = Context::new(&received, entry.listener, entry.prefix_length());
        let mut backend = None;
        let upstream = rule.filters.on_request(&mut head, &mut context).and_then(|()| {
            let chosen = backend.insert(rule.choose_backend().ok_or(StatusCode::INTERNAL_SERVER_ERROR)?);
            chosen.filters.on_request(&mut head, &mut context)?;
            Ok(chosen.target?)
        });

        let mirrors = std::mem::take(&mut context.mirrors);
        let mut upload = Upload::new(body, &self.meter.series, rule.retry.is_some() || !mirrors.is_empty());
        if !received.websocket {
            for (position, head) in mirrors {
                forward::mirror(&view, position, head, &upload);
            }
        }
        let forward = Forward { view: &view, rule, meter: &self.meter };
        let outcome = match (upstream, upgrade.filter(|_| received.websocket)) {
            (Ok(position), None) => forward.request(position, &mut head, &mut upload).await.map_err(LocalReply::from),
            (Ok(position), Some(upgrade)) => {
                Box::pin(forward.websocket(position, &mut head, upgrade)).await.map_err(LocalReply::from)
            }
            (Err(answer), _) => Err(answer),
        };

        let mut response = outcome.unwrap_or_else(|answer| self.answer(answer));
        rule.filters.on_response(response.headers_mut(), &context);
        if let Some(backend) = backend {
            backend.filters.on_response(response.headers_mut(), &context);
        }
        Ok(response)
    }

    fn route<'a>(
        &mut self,
        routes: &'a Routes,
        received: &Received,
        head: &Head,
    ) -> Result<(&'a Entry, &'a Rule), StatusCode> {
        let (name, port) = split_authority(&received.authority).ok_or(StatusCode::BAD_REQUEST)?;
        let mut hostname = Cow::Borrowed(name.strip_suffix('.').unwrap_or(name));
        if hostname.bytes().any(|byte| byte.is_ascii_uppercase()) {
            hostname.to_mut().make_ascii_lowercase();
        }
        let passed_access = self.meter.downstream.port == Port::Access;
        if passed_access && !routes.is_access_host(&hostname) {
            return Err(StatusCode::SERVICE_UNAVAILABLE);
        }
        let scheme = received.scheme.unwrap_or(Scheme::Http);
        let input = MatchInput {
            hostname: &hostname,
            scheme,
            port: port.unwrap_or(scheme.port()),
            method: &head.method,
            path: &path::decode(head.target.path()),
            query: head.target.query().unwrap_or_default(),
            headers: &head.headers,
        };
        let (host, entry) = routes.find(&input).ok_or(StatusCode::NOT_FOUND)?;
        self.meter.series = host.series.clone();
        let position = entry.rule.filter(|_| passed_access || !entry.access_required);
        let rule = routes.rules.get(position.ok_or(StatusCode::SERVICE_UNAVAILABLE)?);
        Ok((entry, rule.ok_or(StatusCode::INTERNAL_SERVER_ERROR)?))
    }

    fn answer(&self, LocalReply(status, headers): LocalReply) -> Response<Download> {
        let mut response = Response::new(Download::empty());
        *response.status_mut() = status;
        match (headers, status.canonical_reason()) {
            (None, _) if self.is_grpc => {
                *response.headers_mut() = grpc::refusal(status);
                *response.status_mut() = StatusCode::OK;
            }
            (Some(headers), _) => *response.headers_mut() = *headers,
            (None, Some(reason)) if status.as_u16() >= 400 => {
                response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
                *response.body_mut() = Download::text(format!("{} {reason}\n", status.as_u16()));
            }
            (None, _) => {}
        }
        if self.leaves_body_unread {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}
