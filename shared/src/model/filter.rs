//! A rule's filters, timeouts and retries, in the form in which the proxy applies them.

use axum::http::{HeaderName, HeaderValue};
use serde::Deserialize;

use super::duration;
use super::http::{self, Cors, HeaderChanges, PathChange, Redirect, Retry, Rewrite, Scheme, Timeouts};
use super::route::{BackendRef, BackendSpec};
use crate::finding::{OrReport, quoted};
use crate::{Finding, Key, Rule};

#[derive(Debug)]
pub struct RouteFilter {
    /// Its `type`.
    pub name: String,
    /// None if it cannot be applied. It must not be skipped either, so its requests fail.
    pub effect: Option<Effect>,
}

#[derive(Debug)]
pub enum Effect {
    Ready(http::Filter),
    /// Needs its backend resolved first.
    Mirror {
        backend: BackendRef,
        numerator: u32,
        denominator: u32,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FilterSpec {
    r#type: Option<String>,
    request_header_modifier: Option<HeadersSpec>,
    response_header_modifier: Option<HeadersSpec>,
    request_redirect: Option<UrlSpec>,
    url_rewrite: Option<UrlSpec>,
    request_mirror: Option<Box<MirrorSpec>>,
    cors: Option<Cors>,
}

#[derive(Deserialize)]
struct HeadersSpec {
    set: Option<Vec<HeaderSpec>>,
    add: Option<Vec<HeaderSpec>>,
    remove: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct HeaderSpec {
    name: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UrlSpec {
    scheme: Option<String>,
    hostname: Option<String>,
    port: Option<u16>,
    path: Option<PathChangeSpec>,
    status_code: Option<u16>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PathChangeSpec {
    r#type: String,
    replace_full_path: Option<String>,
    replace_prefix_match: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MirrorSpec {
    backend_ref: BackendSpec,
    percent: Option<u32>,
    fraction: Option<FractionSpec>,
}

#[derive(Deserialize)]
struct FractionSpec {
    numerator: u32,
    denominator: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TimeoutsSpec {
    request: Option<String>,
    backend_request: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct RetrySpec {
    codes: Option<Vec<u16>>,
    attempts: Option<u32>,
    backoff: Option<String>,
}

impl RouteFilter {
    /// The `filters` of the rule or backend at `parent`.
    pub(super) fn list(
        route: &Key,
        parent: &str,
        specs: Option<Vec<FilterSpec>>,
        faults: &mut Vec<Finding>,
    ) -> Vec<Self> {
        let filters = specs.into_iter().flatten().enumerate().map(|(index, mut spec)| {
            let name = spec.r#type.take().unwrap_or_default();
            let field = format!("{parent}.filters[{index}]");
            let effect = spec.effect(&name, route, &field).map_err(|problem| {
                Finding::new(Rule::RouteValue, field, problem, "correct or remove the filter; its requests answer 500")
            });
            Self { name, effect: effect.or_report(faults) }
        });
        filters.collect()
    }

    pub(crate) fn mirror(&self) -> Option<&BackendRef> {
        match &self.effect {
            Some(Effect::Mirror { backend, .. }) => Some(backend),
            _ => None,
        }
    }
}

impl FilterSpec {
    fn effect(self, name: &str, route: &Key, field: &str) -> Result<Effect, String> {
        let missing = || format!("the settings of the filter {} are missing", quoted(name));
        Ok(Effect::Ready(match name {
            "RequestHeaderModifier" => {
                http::Filter::RequestHeaders(self.request_header_modifier.ok_or_else(missing)?.changes()?)
            }
            "ResponseHeaderModifier" => {
                http::Filter::ResponseHeaders(self.response_header_modifier.ok_or_else(missing)?.changes()?)
            }
            "RequestRedirect" => http::Filter::Redirect(self.request_redirect.ok_or_else(missing)?.redirect()?),
            "URLRewrite" => {
                let UrlSpec { hostname, path, .. } = self.url_rewrite.ok_or_else(missing)?;
                http::Filter::Rewrite(Rewrite { hostname, path: path.map(PathChangeSpec::change).transpose()? })
            }
            "CORS" => http::Filter::Cors(self.cors.ok_or_else(missing)?),
            "RequestMirror" => {
                let MirrorSpec { backend_ref, percent, fraction } = *self.request_mirror.ok_or_else(missing)?;
                let (numerator, denominator) = fraction.map_or((percent.unwrap_or(100), 100), |fraction| {
                    (fraction.numerator, fraction.denominator.unwrap_or(100))
                });
                let field = format!("{field}.requestMirror.backendRef");
                let backend = BackendRef::new(route, &field, backend_ref, &mut Vec::new());
                return Ok(Effect::Mirror { backend, numerator, denominator });
            }
            _ => return Err(format!("flaregate has no filter {}", quoted(name))),
        }))
    }
}

impl HeadersSpec {
    fn changes(self) -> Result<HeaderChanges, String> {
        let pairs = |headers: Option<Vec<HeaderSpec>>| {
            let mut pairs: Vec<(String, String)> = Vec::new();
            for HeaderSpec { name, value } in headers.into_iter().flatten() {
                // The value is not repeated: it may be a token.
                if HeaderName::try_from(&name).is_err() || HeaderValue::try_from(&value).is_err() {
                    return Err(format!("the header {} has a character that HTTP does not allow", quoted(&name)));
                }
                if !pairs.iter().any(|(earlier, _)| earlier.eq_ignore_ascii_case(&name)) {
                    pairs.push((name, value));
                }
            }
            Ok(pairs)
        };
        Ok(HeaderChanges { set: pairs(self.set)?, add: pairs(self.add)?, remove: self.remove.unwrap_or_default() })
    }
}

impl UrlSpec {
    fn redirect(self) -> Result<Redirect, String> {
        let scheme = self.scheme.map(|written| {
            let known = [Scheme::Http, Scheme::Https].into_iter().find(|scheme| scheme.as_str() == written);
            known.ok_or_else(|| format!("the scheme {} is neither http nor https", quoted(&written)))
        });
        if let Some(code) = self.status_code.filter(|code| ![301, 302, 303, 307, 308].contains(code)) {
            return Err(format!("{code} is not the status of a redirect"));
        }
        Ok(Redirect {
            scheme: scheme.transpose()?,
            hostname: self.hostname,
            port: self.port,
            path: self.path.map(PathChangeSpec::change).transpose()?,
            status: self.status_code,
        })
    }
}

impl PathChangeSpec {
    fn change(self) -> Result<PathChange, String> {
        match self.r#type.as_str() {
            "ReplaceFullPath" => Ok(PathChange::Full(self.replace_full_path.unwrap_or_default())),
            "ReplacePrefixMatch" => Ok(PathChange::Prefix(self.replace_prefix_match.unwrap_or_default())),
            other => Err(format!("the path has the unknown type {}", quoted(other))),
        }
    }
}

impl TimeoutsSpec {
    pub(super) fn parse(self, rule: &str, faults: &mut Vec<Finding>) -> Option<Timeouts> {
        let request = milliseconds(self.request, rule, "timeouts.request", faults);
        let backend = milliseconds(self.backend_request, rule, "timeouts.backendRequest", faults);
        let timeouts = Timeouts { request_ms: request.unwrap_or(0), backend_request_ms: backend.unwrap_or(0) };
        (timeouts != Timeouts::default()).then_some(timeouts)
    }
}

impl RetrySpec {
    pub(super) fn parse(self, rule: &str, faults: &mut Vec<Finding>) -> Retry {
        let backoff_ms = milliseconds(self.backoff, rule, "retry.backoff", faults);
        Retry { codes: self.codes.unwrap_or_default(), attempts: self.attempts, backoff_ms }
    }
}

fn milliseconds(text: Option<String>, rule: &str, name: &str, faults: &mut Vec<Finding>) -> Option<u64> {
    let text = text?;
    let time = duration::parse(&text).map_err(|error| {
        let problem = format!("{} is {error}", quoted(&text));
        Finding::new(Rule::RouteValue, format!("{rule}.{name}"), problem, "write a time such as 500ms or 10s")
    });
    time.or_report(faults)?.as_millis().try_into().ok()
}
