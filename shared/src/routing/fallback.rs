//! The service that answers what no route matches.

use url::Url;

use super::upstream::origin_settings;
use crate::api::{CloudflareTunnelSpec, DEFAULT_FALLBACK_TARGET};
use crate::finding::quoted;
use crate::model::origin::{H2cClash, Origin, OriginRequest};
use crate::proxy::Upstream;
use crate::{Finding, Rule};

const FIELD: &str = "spec.fallbackTarget";

/// A `service` that cloudflared accepts.
#[derive(Debug, PartialEq)]
pub struct Fallback<'a> {
    pub service: &'a str,
    /// What rules out the tunnel's h2c default for this service.
    pub h2c_clashes: Vec<H2cClash>,
}

impl<'a> Fallback<'a> {
    pub fn of(tunnel: &'a CloudflareTunnelSpec) -> Result<Self, Finding> {
        let service =
            Some(tunnel.fallback_target.trim()).filter(|text| !text.is_empty()).unwrap_or(DEFAULT_FALLBACK_TARGET);
        check_service(service).map_err(|why| {
            let problem = format!("cloudflared rejects {}: {why}", quoted(service));
            let fix = "write http_status:404, or an origin such as http://fallback.default.svc.cluster.local:8080";
            Finding::new(Rule::FallbackTarget, FIELD, problem, fix)
        })?;
        let scheme = service.split(':').next().unwrap_or_default().to_ascii_lowercase();
        let origin = Origin { https: matches!(scheme.as_str(), "https" | "wss" | "unix+tls"), ..Origin::default() };
        let h2c_clashes = if scheme == "http_status" { Vec::new() } else { origin.h2c_clashes(Some(tunnel)) };
        Ok(Self { service, h2c_clashes })
    }

    /// The status that it answers with, if it is no origin.
    pub fn status(&self) -> Option<u16> {
        self.service.strip_prefix("http_status:")?.parse().ok()
    }

    /// The origin, if it is one that the proxy can reach.
    pub fn upstream(&self, tunnel: &CloudflareTunnelSpec) -> Option<Upstream> {
        let url =
            Url::parse(self.service).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "ws" | "wss"))?;
        let origin =
            Origin { https: matches!(url.scheme(), "https" | "wss"), request: OriginRequest::defaults_of(tunnel) };
        Some(Upstream {
            host: url.host_str()?.to_owned(),
            port: url.port_or_known_default()?,
            ..origin_settings(&origin)
        })
    }

    /// Whether visitors get to choose where the connector dials.
    pub fn is_open_proxy(&self) -> bool {
        matches!(self.service, "bastion" | "socks-proxy")
    }
}

fn check_service(service: &str) -> Result<(), &'static str> {
    if let Some(code) = service.strip_prefix("http_status:") {
        let valid = code.parse::<u16>().is_ok_and(|code| (100..=999).contains(&code));
        return valid.then_some(()).ok_or("the status is not a number from 100 to 999");
    }
    if matches!(service, "hello_world" | "hello-world" | "bastion" | "socks-proxy")
        || service.starts_with("unix:")
        || service.starts_with("unix+tls:")
    {
        return Ok(());
    }
    let (_, rest) = service.split_once("://").ok_or("it has no scheme")?;
    if rest.split(['?', '#']).next().is_some_and(|before_query| before_query.contains('/')) {
        return Err("it has a path, and even a final slash counts as one");
    }
    // The url crate repairs what Go refuses, so anything that it would have to repair is refused here.
    let plain = service.chars().all(|c| c.is_ascii_graphic() && !"\\%{}|^`".contains(c));
    (plain && Url::parse(service).is_ok_and(|url| url.has_host())).then_some(()).ok_or("it has no valid host and port")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_services_that_cloudflared_takes() {
        for service in ["http_status:404", "http://a.b:8080", "https://[::1]", "tcp://a:22", "unix:/a", "hello_world"] {
            assert_eq!(check_service(service), Ok(()), "{service}");
        }
        for service in
            ["404", "http_status:99", "http_status:x", "a.b:80", "http://a/", "http://", "http://a:b", "http://a b"]
        {
            assert!(check_service(service).is_err(), "{service}");
        }
    }
}
