//! The service that answers what no route matches.

use url::Url;

use super::upstream::origin_settings;
use crate::api::{CloudflareTunnelSpec, DEFAULT_FALLBACK_TARGET};
use crate::finding::quoted;
use crate::model::origin::{H2cClash, Origin, OriginRequest, is_stock_image};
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
        let is_hello = matches!(service, "hello_world" | "hello-world");
        // The default image looks at the address of this built-in origin before it has one, and crashes.
        let has_http2 = tunnel.origin_defaults.as_ref().is_some_and(|defaults| defaults.http2_origin);
        let crashes = is_hello && has_http2 && !is_stock_image(tunnel.image());
        let checked =
            if crashes { Err("it does not go with originDefaults.http2Origin") } else { check_service(service) };
        checked.map_err(|why| {
            let problem = format!("cloudflared rejects {}: {why}", quoted(service));
            let fix = "write http_status:404, or an origin such as http://fallback.default.svc.cluster.local:8080";
            Finding::new(Rule::FallbackTarget, FIELD, problem, fix)
        })?;
        let scheme = service.split(':').next().unwrap_or_default().to_ascii_lowercase();
        let https = is_hello || matches!(scheme.as_str(), "https" | "wss" | "unix+tls");
        let origin = Origin { https, ..Origin::default() };
        let h2c_clashes = if scheme == "http_status" { Vec::new() } else { origin.h2c_clashes(Some(tunnel)) };
        Ok(Self { service, h2c_clashes })
    }

    /// None if it must not be published, and 503 takes its place.
    pub(super) fn usable(tunnel: &'a CloudflareTunnelSpec) -> Option<Self> {
        Self::of(tunnel).ok().filter(|fallback| fallback.h2c_clashes.is_empty())
    }

    /// The status that it answers with, if it is no origin.
    pub fn status(&self) -> Option<u16> {
        self.service.strip_prefix("http_status:")?.parse().ok()
    }

    /// The origin, if it is one that the proxy can reach.
    pub(crate) fn upstream(&self, tunnel: &CloudflareTunnelSpec) -> Option<Upstream> {
        let url =
            Url::parse(self.service).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "ws" | "wss"))?;
        let origin = Origin {
            https: matches!(url.scheme(), "https" | "wss"),
            tcp: None,
            request: OriginRequest::defaults_of(tunnel),
        };
        Some(Upstream {
            host: url.host_str()?.to_owned(),
            port: url.port_or_known_default()?,
            ..origin_settings(&origin)
        })
    }

    /// Whether visitors get to choose where the connector dials.
    pub(crate) fn is_open_proxy(&self) -> bool {
        matches!(self.service, "bastion" | "socks-proxy")
    }
}

fn check_service(service: &str) -> Result<(), &'static str> {
    if let Some(code) = service.strip_prefix("http_status:") {
        // A status below 200 does not end a response.
        let valid = code.parse::<u16>().is_ok_and(|code| (200..=999).contains(&code));
        return valid.then_some(()).ok_or("the status is not a number from 200 to 999");
    }
    if matches!(service, "hello_world" | "hello-world" | "bastion" | "socks-proxy")
        || service.starts_with("unix:")
        || service.starts_with("unix+tls:")
    {
        return Ok(());
    }
    let is_scheme = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    let (_, rest) = service.split_once("://").filter(|(scheme, _)| is_scheme(scheme)).ok_or("it has no scheme")?;
    if rest.split(['?', '#']).next().is_some_and(|before_query| before_query.contains('/')) {
        return Err("it has a path, and even a final slash counts as one");
    }
    // The url crate repairs what Go refuses, so anything that it would have to repair is refused here.
    let user =
        rest.split(['?', '#']).next().and_then(|authority| authority.rsplit_once('@')).map_or("", |(user, _)| user);
    let plain = service.chars().all(|c| c.is_ascii_graphic() && !"\\%{}|^`".contains(c))
        && !user.contains(['[', ']', '"', '<', '>']);
    (plain && Url::parse(service).is_ok_and(|url| url.has_host())).then_some(()).ok_or("it has no valid host and port")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hello_world_goes_with_neither_kind_of_http2_on_the_default_image() {
        let is_usable = |image: &str, defaults: &str| {
            let tunnel = format!(
                "{{tunnel: {{name: t}}, cloudflare: {{secretRef: {{name: s}}}}, fallbackTarget: hello_world, \
                 cloudflared: {{image: '{image}'}}, originDefaults: {{{defaults}}}}}"
            );
            Fallback::usable(&serde_saphyr::from_str(&tunnel).unwrap()).is_some()
        };
        assert!(is_usable("", "") && is_usable("cloudflare/cloudflared", "http2Origin: true"));
        assert!(!is_usable("", "h2cOrigin: true") && !is_usable("", "http2Origin: true"));
    }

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
        for service in ["http://u[@a", "http:a://b", "http_status:100", "http_status:199"] {
            assert!(check_service(service).is_err(), "{service}");
        }
    }
}
