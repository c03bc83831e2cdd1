//! The filters of a rule or a backend, applied in the order in which they are written.

mod cors;
mod headers;
mod location;

use flaregate_shared::proxy::{self as wire, ListenerPort, PathChange};
use http::header::ORIGIN;
use http::{HeaderValue, StatusCode};

use self::cors::Cors;
use self::headers::HeaderChanges;
use self::location::{Redirect, escaped};
use crate::message::{Head, Headers, Received, check_host, parse_host, path};
use crate::split::TrafficSplit;

#[derive(Default)]
pub(crate) struct Filters(Box<[Filter]>);

enum Filter {
    RequestHeaders(HeaderChanges),
    ResponseHeaders(HeaderChanges),
    Host(HeaderValue),
    Path(PathChange),
    Redirect(Redirect),
    Mirror(wire::Mirror, TrafficSplit),
    Cors(Box<Cors>),
}

/// What filters know of one request, and what they leave for later.
pub(crate) struct Context<'a> {
    received: &'a Received,
    listener: ListenerPort,
    /// The matched prefix is measured in this path, whatever an earlier filter made of it.
    prefix_length: usize,
    path_before_rewrite: Option<String>,
    origin: Option<HeaderValue>,
    /// Upstreams that get a copy, each with the request as it was at that filter.
    pub mirrors: Vec<(usize, Head)>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(received: &'a Received, listener: ListenerPort, prefix_length: usize) -> Self {
        Self { received, listener, prefix_length, path_before_rewrite: None, origin: None, mirrors: Vec::new() }
    }

    fn changed_path(&self, change: &PathChange, head: &Head) -> String {
        let original = self.path_before_rewrite.as_deref().unwrap_or(head.target.path());
        match change {
            PathChange::Full(full) => full.clone(),
            PathChange::Prefix(replacement) => path::replace_prefix(original, self.prefix_length, replacement),
        }
    }
}

/// A response that the proxy gives itself.
pub(crate) struct LocalReply(pub StatusCode, pub Option<Box<Headers>>);

impl From<StatusCode> for LocalReply {
    fn from(status: StatusCode) -> Self {
        Self(status, None)
    }
}

impl Filters {
    pub(crate) fn compile(written: &[wire::Filter]) -> Result<Self, String> {
        let mut filters = Vec::new();
        for filter in written {
            match filter {
                wire::Filter::RequestHeaders(changes) => {
                    let mut changes = HeaderChanges::compile(changes)?;
                    filters.extend(changes.take_host().map(check_host).transpose()?.map(Filter::Host));
                    filters.push(Filter::RequestHeaders(changes));
                }
                wire::Filter::ResponseHeaders(changes) => {
                    filters.push(Filter::ResponseHeaders(HeaderChanges::compile(changes)?));
                }
                wire::Filter::Rewrite(rewrite) => {
                    filters.extend(rewrite.hostname.as_deref().map(parse_host).transpose()?.map(Filter::Host));
                    filters.extend(rewrite.path.as_ref().map(escaped).map(Filter::Path));
                }
                wire::Filter::Redirect(redirect) => filters.push(Filter::Redirect(Redirect::compile(redirect)?)),
                wire::Filter::Mirror(mirror) => filters.push(Filter::Mirror(*mirror, TrafficSplit::default())),
                wire::Filter::Cors(cors) => filters.push(Filter::Cors(Box::new(Cors::compile(cors)?))),
            }
        }
        // A browser does not follow a redirect of its preflight, so CORS has the first word.
        filters.sort_by_key(|filter| !matches!(filter, Filter::Cors(_)));
        Ok(Self(filters.into()))
    }

    /// An error is the answer of a filter that keeps the request from going further.
    pub(crate) fn on_request(&self, head: &mut Head, context: &mut Context<'_>) -> Result<(), LocalReply> {
        for filter in &self.0 {
            match filter {
                Filter::RequestHeaders(changes) => changes.apply(&mut head.headers),
                Filter::ResponseHeaders(_) => {}
                Filter::Host(host) => head.set_host(host),
                Filter::Path(change) => {
                    let path = context.changed_path(change, head);
                    context.path_before_rewrite.get_or_insert_with(|| head.target.path().to_owned());
                    // Dot segments in a replacement would climb out of an ExternalBackend's base path.
                    head.set_path(path::resolve(&path).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?.into_owned())?;
                }
                Filter::Redirect(redirect) => return Err(redirect.answer(head, context)),
                Filter::Mirror(mirror, split) => {
                    if split.draw(mirror.denominator.into()) < mirror.numerator.into() {
                        context.mirrors.push((mirror.upstream, head.clone()));
                    }
                }
                Filter::Cors(cors) => {
                    context.origin = head.headers.value(ORIGIN);
                    if let Some(headers) = cors.preflight(head) {
                        return Err(LocalReply(StatusCode::NO_CONTENT, Some(Box::new(headers))));
                    }
                }
            }
        }
        Ok(())
    }

    pub(crate) fn on_response(&self, headers: &mut Headers, context: &Context<'_>) {
        for filter in &self.0 {
            match filter {
                Filter::ResponseHeaders(changes) => changes.apply(headers),
                Filter::Cors(cors) => cors.share(headers, context.origin.as_ref()),
                _ => {}
            }
        }
    }
}
