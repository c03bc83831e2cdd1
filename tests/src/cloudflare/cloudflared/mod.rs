//! How cloudflared reads an ingress document, and which rule it gives a request.

mod go_regex;
mod origin;

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

pub use self::origin::{AccessCheck, Service};

/// A valid document, compiled once to route many requests.
#[derive(Debug)]
pub struct Ingress {
    rules: Vec<Rule>,
}

#[derive(Debug)]
pub struct Rule {
    /// The rule's place in the document, from 0.
    pub index: usize,
    /// Empty if the rule names none.
    pub hostname: String,
    /// The regex as written; empty if the rule has none.
    pub path: String,
    /// As written.
    pub service: String,
    /// What cloudflared makes of `service`.
    pub target: Service,
    /// The rule's own `originRequest` keys over the document's, without those that cloudflared ignores.
    pub origin_request: Map<String, Value>,
    /// The JWT check in force, which only the rule's own `originRequest` can require.
    pub access: Option<AccessCheck>,
    punycode: Option<String>,
    regex: Option<Regex>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawDocument {
    ingress: Option<Vec<RawRule>>,
    origin_request: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawRule {
    hostname: Option<String>,
    path: Option<String>,
    service: Option<String>,
    origin_request: Option<Map<String, Value>>,
}

impl Ingress {
    /// Reads a tunnel's `config`: `{"ingress": […], "originRequest": {…}}`. One bad rule rejects it all.
    pub fn parse(config: &Value) -> Result<Self, String> {
        if !config.is_object() {
            return Err("the configuration is not an object".to_owned());
        }
        let raw = RawDocument::deserialize(config).map_err(|error| error.to_string())?;
        let defaults = origin::settings(raw.origin_request.unwrap_or_default())?;
        let raw_rules = raw.ingress.unwrap_or_default();
        let last = raw_rules.len().checked_sub(1).ok_or("the configuration has no ingress rules")?;
        let rules = raw_rules.into_iter().enumerate().map(|(index, raw)| {
            Rule::parse(raw, index, index == last, &defaults).map_err(|fault| format!("rule #{}: {fault}", index + 1))
        });
        Ok(Self { rules: rules.collect::<Result<_, _>>()? })
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The first rule that matches a request's `Host` header and its path as sent, with or without a query.
    pub fn route(&self, host: &str, raw_path: &str) -> &Rule {
        let host = without_port(host).unwrap_or(host);
        let path = decode(raw_path.split_once('?').map_or(raw_path, |(path, _)| path));
        self.rules
            .iter()
            .find(|rule| rule.matches_host(host) && rule.regex.as_ref().is_none_or(|regex| regex.is_match(&path)))
            .expect("the last rule matches everything")
    }
}

impl Rule {
    fn parse(raw: RawRule, index: usize, is_last: bool, defaults: &Map<String, Value>) -> Result<Self, String> {
        let [hostname, path, service] = [raw.hostname, raw.path, raw.service].map(Option::unwrap_or_default);
        let own = origin::settings(raw.origin_request.unwrap_or_default())?;
        let access = AccessCheck::required_by(&own)?;
        let mut origin_request = defaults.clone();
        origin_request.extend(own);
        let target = Service::parse(&service, &origin_request)?;

        if without_port(&hostname).is_some() {
            return Err(format!("hostname {hostname:?} has a port"));
        }
        if hostname.rfind('*').is_some_and(|position| position > 0) {
            return Err(format!("hostname {hostname:?} has a * after its first character"));
        }
        match (matches!(hostname.as_str(), "" | "*") && path.is_empty(), is_last) {
            (false, true) => return Err("the last rule must match every request".to_owned()),
            (true, false) => return Err("it matches every request, so no later rule can be reached".to_owned()),
            _ => {}
        }
        let regex = (!path.is_empty()).then(|| go_regex::compile(&path)).transpose();
        let regex = regex.map_err(|fault| format!("invalid regex {path:?}: {fault}"))?;
        let punycode = (!hostname.is_ascii()).then(|| idna::domain_to_ascii(&hostname).ok()).flatten();
        Ok(Self { index, hostname, path, service, target, origin_request, access, punycode, regex })
    }

    /// Whether the rule's hostname takes `host`, which has no port. Bytes are compared, and a wildcard spans any depth.
    fn matches_host(&self, host: &str) -> bool {
        let matches = |pattern: &str| match pattern.strip_prefix('*') {
            Some(suffix) if suffix.starts_with('.') => host.ends_with(suffix),
            _ => pattern == host,
        };
        matches!(self.hostname.as_str(), "" | "*")
            || matches(&self.hostname)
            || self.punycode.as_deref().is_some_and(matches)
    }

    /// Whether requests leave the connector, and are not answered by it with a fixed status.
    pub fn forwards(&self) -> bool {
        !matches!(self.target, Service::Status(_))
    }
}

/// The host of `host:port` or `[address]:port`; `None` if there is no port.
fn without_port(authority: &str) -> Option<&str> {
    let (host, _) = authority.rsplit_once(':')?;
    match host.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']'),
        None => (!host.contains(':')).then_some(host),
    }
}

/// Percent-decodes and nothing more. Go's regexes see each byte that is not UTF-8 as one replacement character.
fn decode(raw_path: &str) -> String {
    let bytes: Vec<u8> = percent_decode_str(raw_path).collect();
    let mut path = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        path.push_str(chunk.valid());
        path.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    path
}
