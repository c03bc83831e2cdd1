//! New paths, and where a redirect points.

use flaregate_shared::proxy::{self as wire, ListenerPort, PathChange, Scheme};
use http::header::LOCATION;
use http::{HeaderValue, StatusCode};

use super::{Context, LocalReply};
use crate::message::{Head, Headers, parse_host, path, split_authority};

/// The change with its path fit to send, and a prefix without a final slash.
pub(crate) fn escaped(change: &PathChange) -> PathChange {
    match change {
        PathChange::Full(written) => PathChange::Full(path::escape(written)),
        PathChange::Prefix(written) => PathChange::Prefix(path::escape(written).trim_end_matches('/').to_owned()),
    }
}

pub(crate) struct Redirect {
    scheme: Option<Scheme>,
    hostname: Option<HeaderValue>,
    port: Option<u16>,
    path: Option<PathChange>,
    status: StatusCode,
}

impl Redirect {
    pub(crate) fn compile(redirect: &wire::Redirect) -> Result<Self, String> {
        let code = redirect.status.unwrap_or(302);
        let status = StatusCode::from_u16(code).ok().filter(StatusCode::is_redirection);
        Ok(Self {
            scheme: redirect.scheme,
            hostname: redirect.hostname.as_deref().map(parse_host).transpose()?,
            port: redirect.port,
            path: redirect.path.as_ref().map(escaped),
            status: status.ok_or_else(|| format!("{code} is no status of a redirect"))?,
        })
    }

    pub(crate) fn answer(&self, head: &Head, context: &Context<'_>) -> LocalReply {
        match self.location(head, context) {
            Some(location) => LocalReply(self.status, Some(Box::new(Headers::from([(LOCATION, location)])))),
            None => StatusCode::BAD_REQUEST.into(),
        }
    }

    fn location(&self, head: &Head, context: &Context<'_>) -> Option<HeaderValue> {
        let (scheme, port) = self.scheme_and_port(context.received.scheme, context.listener);
        let (hostname, _) = split_authority(self.hostname.as_ref().unwrap_or(&context.received.authority))?;
        let port = if port == scheme.port() { String::new() } else { format!(":{port}") };
        let changed = self.path.as_ref().map(|change| context.changed_path(change, head));
        let path = changed.as_deref().unwrap_or(head.target.path());
        let query = head.target.query().map(|query| format!("?{query}")).unwrap_or_default();
        format!("{}://{hostname}{port}{path}{query}", scheme.as_str()).try_into().ok()
    }

    /// The edge ends TLS, so a visitor may have used another scheme than the listener's. The listener's port then means
    /// nothing to that visitor.
    fn scheme_and_port(&self, visitor: Option<Scheme>, listener: ListenerPort) -> (Scheme, u16) {
        let scheme = self.scheme.or(visitor).unwrap_or(listener.scheme);
        let implied = if self.scheme.is_none() && scheme == listener.scheme { listener.port } else { scheme.port() };
        (scheme, self.port.unwrap_or(implied))
    }
}
