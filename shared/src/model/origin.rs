//! How a connector reaches a backend: a tunnel's defaults, a route's annotations, and whether the two fit together.

use kube::api::ObjectMeta;
use serde::Serialize;

use super::annotations::{
    ORIGIN_CA_POOL, ORIGIN_CONNECT_TIMEOUT, ORIGIN_H2C, ORIGIN_HOST_HEADER, ORIGIN_HTTP2, ORIGIN_PROTOCOL,
    ORIGIN_SERVER_NAME, ORIGIN_SSL_VERIFY,
};
pub use super::duration::whole_seconds;
use super::tcp::TcpProtocol;
use super::tuning::Tuning;
use crate::api::{CloudflareTunnel, CloudflareTunnelSpec};
use crate::finding::OrReport;
use crate::{Finding, Hostname, Key, Rule};

pub const CA_POOL_DIRECTORY: &str = "/etc/cfgate/origin-ca-pool";
pub const CA_POOL_FILE: &str = "/etc/cfgate/origin-ca-pool/ca.pem";

/// cloudflared's `originRequest`. An absent key inherits; an explicit false overrides.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OriginRequest {
    /// Whole seconds: cloudflared takes no other form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connect_timeout: Option<u64>,
    #[serde(rename = "noTLSVerify", skip_serializing_if = "Option::is_none")]
    pub no_tls_verify: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http2_origin: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub h2c_origin: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_host_header: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin_server_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_pool: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<JwtCheck>,
    #[serde(flatten)]
    pub tuning: Tuning,
}

/// Has cloudflared refuse requests without a valid JWT of an Access application.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JwtCheck {
    required: bool,
    team_name: String,
    aud_tag: [String; 1],
}

impl JwtCheck {
    pub fn new(team_name: &str, audience: &str) -> Self {
        Self { required: true, team_name: team_name.to_owned(), aud_tag: [audience.to_owned()] }
    }
}

impl OriginRequest {
    /// The top-level settings of a tunnel's document.
    pub(crate) fn defaults_of(tunnel: &CloudflareTunnelSpec) -> Self {
        let Some(defaults) = &tunnel.origin_defaults else { return Self::default() };
        Self {
            connect_timeout: whole_seconds(&defaults.connect_timeout),
            no_tls_verify: defaults.no_tls_verify.then_some(true),
            http2_origin: defaults.http2_origin.then_some(true),
            h2c_origin: defaults.h2c_origin.then_some(true),
            ca_pool: defaults.ca_pool_secret_ref.as_ref().map(|_| CA_POOL_FILE),
            tuning: Tuning::from_defaults(defaults, &mut Vec::new()),
            ..Self::default()
        }
    }

    /// These settings, with `defaults` for what they leave open.
    pub fn or(self, defaults: &Self) -> Self {
        Self {
            connect_timeout: self.connect_timeout.or(defaults.connect_timeout),
            no_tls_verify: self.no_tls_verify.or(defaults.no_tls_verify),
            http2_origin: self.http2_origin.or(defaults.http2_origin),
            h2c_origin: self.h2c_origin.or(defaults.h2c_origin),
            ca_pool: self.ca_pool.or(defaults.ca_pool),
            ..self
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What a route's annotations ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    pub https: bool,
    /// What a TCPRoute carries.
    pub tcp: Option<TcpProtocol>,
    pub request: OriginRequest,
}

/// A reason why h2c cannot be spoken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum H2cClash {
    Https,
    Http2,
    StockImage,
}

impl Origin {
    pub(crate) fn from_annotations(metadata: &ObjectMeta) -> Result<Self, Vec<Finding>> {
        let (origin, faults) = Self::lenient(metadata);
        if faults.is_empty() { Ok(origin) } else { Err(faults) }
    }

    /// The settings that are valid, and the faults of the others. An invalid switch is off, so it clashes with nothing.
    pub(crate) fn lenient(metadata: &ObjectMeta) -> (Self, Vec<Finding>) {
        let mut faults = Vec::new();
        let https = ORIGIN_PROTOCOL.read(metadata, "http or https", |value| {
            ["http", "https"].iter().position(|scheme| value.eq_ignore_ascii_case(scheme)).map(|index| index == 1)
        });
        let timeout =
            ORIGIN_CONNECT_TIMEOUT.read(metadata, "whole seconds above zero, such as 10s or 1m", whole_seconds);
        let host_header = ORIGIN_HOST_HEADER.read(metadata, "a host, with or without a port", |value| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-._:[]".contains(c);
            (value.len() <= 260 && value.chars().all(allowed)).then(|| value.to_owned())
        });
        let server_name = ORIGIN_SERVER_NAME.read(metadata, "a name that the backend's certificate holds", |value| {
            let address = value.parse::<std::net::IpAddr>().map(|address| address.to_string());
            address.or_else(|_| value.parse::<Hostname>().map(|name| name.to_string())).ok()
        });
        let ca_pool =
            ORIGIN_CA_POOL.read(metadata, CA_POOL_FILE, |value| (value == CA_POOL_FILE).then_some(CA_POOL_FILE));
        let origin = Self {
            https: https.or_report(&mut faults).flatten().unwrap_or(false),
            tcp: None,
            request: OriginRequest {
                connect_timeout: timeout.or_report(&mut faults).flatten(),
                no_tls_verify: ORIGIN_SSL_VERIFY.boolean(metadata).or_report(&mut faults).flatten().map(|on| !on),
                http2_origin: ORIGIN_HTTP2.boolean(metadata).or_report(&mut faults).unwrap_or(Some(false)),
                h2c_origin: ORIGIN_H2C.boolean(metadata).or_report(&mut faults).unwrap_or(Some(false)),
                http_host_header: host_header.or_report(&mut faults).flatten(),
                origin_server_name: server_name.or_report(&mut faults).flatten(),
                ca_pool: ca_pool.or_report(&mut faults).flatten(),
                access: None,
                tuning: Tuning::from_annotations(metadata, &mut faults),
            },
        };
        (origin, faults)
    }

    pub(crate) fn scheme(&self) -> &'static str {
        self.tcp.map_or(if self.https { "https" } else { "http" }, Into::into)
    }

    /// What rules out h2c, if these settings ask for it once they are merged with the tunnel's.
    pub fn h2c_clashes(&self, tunnel: Option<&CloudflareTunnelSpec>) -> Vec<H2cClash> {
        let defaults = tunnel.and_then(|tunnel| tunnel.origin_defaults.as_ref());
        let h2c = self.request.h2c_origin.unwrap_or(defaults.is_some_and(|defaults| defaults.h2c_origin));
        let http2 = self.request.http2_origin.unwrap_or(defaults.is_some_and(|defaults| defaults.http2_origin));
        let stock = tunnel.is_some_and(|tunnel| !tunnel.is_proxied() && is_stock_image(tunnel.image()));
        let clashes = [(self.https, H2cClash::Https), (http2, H2cClash::Http2), (stock, H2cClash::StockImage)];
        clashes
            .into_iter()
            .filter(|(present, _)| h2c && self.tcp.is_none() && *present)
            .map(|(_, clash)| clash)
            .collect()
    }

    /// What is wrong with these settings on `tunnel` or, while that is unknown, on any tunnel.
    pub(crate) fn faults_on(&self, tunnel: Option<&CloudflareTunnel>) -> Vec<Finding> {
        let name = || tunnel.map(|tunnel| Key::of(&tunnel.metadata)).unwrap_or_default();
        let source = |own: Option<bool>, annotation: &str, default: &str| match own {
            Some(_) => annotation.to_owned(),
            None => format!("originDefaults.{default} of CloudflareTunnel {}", name()),
        };
        let describe = |clash: H2cClash| {
            let h2c = source(self.request.h2c_origin, ORIGIN_H2C.key, "h2cOrigin");
            let (rule, other, remedy) = match clash {
                H2cClash::Https => (
                    Rule::OriginClash,
                    format!("{}: https", ORIGIN_PROTOCOL.key),
                    format!("use {}: http", ORIGIN_PROTOCOL.key),
                ),
                H2cClash::Http2 => (
                    Rule::OriginClash,
                    format!("HTTP/2 (from {})", source(self.request.http2_origin, ORIGIN_HTTP2.key, "http2Origin")),
                    format!("set {}: \"false\"", ORIGIN_HTTP2.key),
                ),
                H2cClash::StockImage => (
                    Rule::H2cOnStockImage,
                    format!("the stock cloudflared image of CloudflareTunnel {}", name()),
                    "give the tunnel the default image".to_owned(),
                ),
            };
            let problem = format!("h2c (from {h2c}) does not work with {other}");
            let fix = format!("set {}: \"false\", or {remedy}", ORIGIN_H2C.key);
            let is_dependent = !self.h2c_clashes(None).contains(&clash);
            Finding { is_dependent, ..Finding::new(rule, ORIGIN_H2C.field(), problem, fix) }
        };
        let mut faults: Vec<Finding> =
            self.h2c_clashes(tunnel.map(|tunnel| &tunnel.spec)).into_iter().map(describe).collect();
        if self.request.ca_pool.is_some() && tunnel.is_some_and(|tunnel| tunnel.spec.ca_pool().is_none()) {
            faults.push(
                Finding::new(
                    Rule::OriginClash,
                    ORIGIN_CA_POOL.field(),
                    format!("{CA_POOL_FILE} does not exist in the connectors of CloudflareTunnel {}", name()),
                    "set spec.originDefaults.caPoolSecretRef on the tunnel, or remove the annotation",
                )
                .dependent(),
            );
        }
        faults
    }
}

/// Whether the image is Cloudflare's own, which is known to lack h2c. Nothing is known of any other.
pub(crate) fn is_stock_image(image: &str) -> bool {
    let hosts = ["docker.io/", "index.docker.io/", "registry-1.docker.io/"];
    let path = hosts.iter().find_map(|host| image.strip_prefix(host)).unwrap_or(image);
    path.split([':', '@']).next() == Some("cloudflare/cloudflared")
}
