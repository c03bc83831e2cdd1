//! One request, from its head to the end of its response.

mod download;
mod forward;
mod meter;
mod websocket;

use std::borrow::Cow;
use std::rc::Rc;

use flaregate_shared::proxy::Scheme;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode, Version};

pub(crate) use download::Download;
pub(crate) use websocket::join as join_websocket;

use self::forward::Forward;
use self::meter::Meter;
use crate::filters::{Context, LocalReply};
use crate::inbound::Inbound;
use crate::message::{Head, Headers, Received, Request, Response, grpc, path, split_authority};
use crate::routes::{Entry, MatchInput, Routes, Rule};
use crate::upstream::Upload;
use crate::worker::{Downstream, Port};

struct Exchange {
    meter: Meter,
    is_grpc: bool,
}

pub(crate) async fn handle(downstream: Rc<Downstream>, request: Request, body: Inbound) -> Response<Download> {
    let is_http11 = request.version == Version::HTTP_11;
    let mut exchange = Exchange { meter: Meter::start(downstream), is_grpc: request.is_grpc() };
    let mut response = match exchange.serve(request, body).await {
        Ok(response) => response,
        Err(status) => exchange.answer(status.into()),
    };
    if is_http11 && exchange.is_grpc {
        response.body.expect_trailers(grpc::take_trailers(&mut response.headers));
    }
    exchange.meter.status = Some(response.status);
    response.body.meter = Some(exchange.meter);
    response
}

impl Exchange {
    /// An error is a refusal before any rule has taken the request.
    async fn serve(&mut self, request: Request, body: Inbound) -> Result<Response<Download>, StatusCode> {
        let (received, mut head) = Received::begin(request, self.is_grpc)?;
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
        let outcome = match upstream {
            Ok(position) if received.websocket => {
                Box::pin(forward.websocket(position, &mut head)).await.map_err(LocalReply::from)
            }
            Ok(position) => forward.request(position, &mut head, &mut upload).await.map_err(LocalReply::from),
            Err(answer) => Err(answer),
        };

        let mut response = outcome.unwrap_or_else(|answer| self.answer(answer));
        rule.filters.on_response(&mut response.headers, &context);
        if let Some(backend) = backend {
            backend.filters.on_response(&mut response.headers, &context);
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
        let bodiless = |status, headers| Response { status, headers, body: Download::empty() };
        match (headers, status.canonical_reason()) {
            (None, _) if self.is_grpc => bodiless(StatusCode::OK, grpc::refusal(status)),
            (Some(headers), _) => bodiless(status, *headers),
            (None, Some(reason)) if status.as_u16() >= 400 => Response {
                status,
                headers: Headers::from([(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"))]),
                body: Download::text(format!("{} {reason}\n", status.as_u16())),
            },
            (None, _) => bodiless(status, Headers::default()),
        }
    }
}
