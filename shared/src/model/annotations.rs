//! The `cfgate.io/*` annotations: where each belongs and what it takes.

use kube::api::ObjectMeta;

use super::labels::{is_namespace_name, is_object_name};
use crate::finding::quoted;
use crate::{Finding, Key, Kind, Rule};

pub const PREFIX: &str = "cfgate.io/";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Annotation {
    pub key: &'static str,
    /// The kinds on which it has a meaning.
    pub kinds: &'static [Kind],
}

const ROUTES: &[Kind] = &Kind::ROUTES;
const OUR_KINDS: &[Kind] = &[Kind::Tunnel, Kind::Dns, Kind::AccessPolicy, Kind::AccessApplication];
/// Those for which the operator writes something. An ExternalBackend is only ever read.
const PAUSABLE: &[Kind] =
    &[Kind::Tunnel, Kind::Dns, Kind::AccessPolicy, Kind::AccessApplication, Kind::ClassConfig, Kind::GatewayConfig];
const PROTECTABLE: &[Kind] = &{
    // A new kind of route must be named here, or this does not compile.
    let [a, b, c, d] = Kind::ROUTES;
    [
        Kind::Tunnel,
        Kind::Dns,
        Kind::AccessPolicy,
        Kind::AccessApplication,
        Kind::ClassConfig,
        Kind::GatewayConfig,
        Kind::ExternalBackend,
        Kind::IngressClass,
        Kind::Gateway,
        Kind::ListenerSet,
        a,
        b,
        c,
        d,
    ]
};

macro_rules! annotations {
    ($($name:ident = $key:literal on $kinds:expr;)*) => {
        $(pub const $name: Annotation = Annotation { key: concat!("cfgate.io/", $key), kinds: $kinds };)*
        pub const KNOWN: &[Annotation] = &[$($name),*];
    };
}

annotations! {
    ORIGIN_PROTOCOL = "origin-protocol" on ROUTES;
    ORIGIN_SSL_VERIFY = "origin-ssl-verify" on ROUTES;
    ORIGIN_CONNECT_TIMEOUT = "origin-connect-timeout" on ROUTES;
    ORIGIN_HOST_HEADER = "origin-http-host-header" on ROUTES;
    ORIGIN_SERVER_NAME = "origin-server-name" on ROUTES;
    ORIGIN_CA_POOL = "origin-ca-pool" on ROUTES;
    ORIGIN_HTTP2 = "origin-http2" on ROUTES;
    ORIGIN_H2C = "origin-h2c" on ROUTES;
    ORIGIN_TLS_TIMEOUT = "origin-tls-timeout" on ROUTES;
    ORIGIN_TCP_KEEP_ALIVE = "origin-tcp-keep-alive" on ROUTES;
    ORIGIN_KEEP_ALIVE_TIMEOUT = "origin-keep-alive-timeout" on ROUTES;
    ORIGIN_KEEP_ALIVE_CONNECTIONS = "origin-keep-alive-connections" on ROUTES;
    ORIGIN_MATCH_SNI = "origin-match-sni-to-host" on ROUTES;
    ORIGIN_DISABLE_CHUNKING = "origin-disable-chunked-encoding" on ROUTES;
    ORIGIN_NO_HAPPY_EYEBALLS = "origin-no-happy-eyeballs" on ROUTES;
    HOSTNAME = "hostname" on ROUTES;
    TTL = "ttl" on ROUTES;
    PROXIED = "cloudflare-proxied" on ROUTES;
    ACCESS_REQUIRED = "access-required" on ROUTES;
    ACCESS_POLICIES = "access-policies" on ROUTES;
    PUBLIC_PATHS = "public-paths" on ROUTES;
    ACCESS_POLICY = "access-policy" on ROUTES;
    BROWSER_SSH = "browser-ssh" on &[Kind::TcpRoute];
    TUNNEL_REF = "tunnel-ref" on &[Kind::Gateway];
    TUNNEL_TARGET = "tunnel-target" on &[Kind::Gateway];
    DELETION_POLICY = "deletion-policy" on OUR_KINDS;
    ADOPT_EXISTING = "adopt-existing" on OUR_KINDS;
    ADOPT_HOSTNAMES = "adopt-hostnames" on &[Kind::Dns];
    ADOPT_FROM = "adopt-from" on OUR_KINDS;
    SHARED = "shared" on &[Kind::AccessPolicy];
    ALLOW_DEEP_SUBDOMAINS = "allow-deep-subdomains" on &[Kind::Dns];
    PAUSED = "paused" on PAUSABLE;
    DELETION_PROTECTION = "deletion-protection" on PROTECTABLE;
    ROTATE_TOKEN = "rotate-token" on &[Kind::Tunnel];
    CONFIG_HASH = "config-hash" on &[Kind::Tunnel];
}

impl Annotation {
    /// The value, without the white space around it. An empty one counts as absent.
    pub fn get(self, metadata: &ObjectMeta) -> Option<&str> {
        Some(metadata.annotations.as_ref()?.get(self.key)?.trim()).filter(|value| !value.is_empty())
    }

    pub fn field(self) -> String {
        field_of(self.key)
    }

    /// The value as `parse` reads it. `expected` completes the advice "set it to ...".
    pub fn read<T>(
        self,
        metadata: &ObjectMeta,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Finding> {
        let invalid = |value: &str| {
            let problem = format!("{} is not a value that it takes", quoted(value));
            Finding::new(Rule::AnnotationValue, self.field(), problem, format!("set it to {expected}"))
        };
        self.get(metadata).map(|value| parse(value).ok_or_else(|| invalid(value))).transpose()
    }

    pub(crate) fn boolean(self, metadata: &ObjectMeta) -> Result<Option<bool>, Finding> {
        self.read(metadata, "\"true\" or \"false\"", |value| match value.to_ascii_lowercase().as_str() {
            "true" | "1" | "yes" => Some(true),
            "false" | "0" | "no" => Some(false),
            _ => None,
        })
    }

    /// A switch that holds something back. A misspelt value counts as on, since that is what was meant.
    pub fn holds_back(self, metadata: &ObjectMeta) -> bool {
        !matches!(self.boolean(metadata), Ok(None | Some(false)))
    }

    /// An opt-in that only the exact word `true` turns on.
    pub fn opted_in(self, metadata: &ObjectMeta) -> Result<bool, Finding> {
        let value = self.read(metadata, "exactly \"true\", or remove it", |value| value.parse().ok())?;
        Ok(value.unwrap_or(false))
    }

    /// `namespace/name`, or a bare name in the object's own namespace.
    pub fn reference(self, metadata: &ObjectMeta) -> Result<Option<Key>, Finding> {
        self.read(metadata, "name or namespace/name", |value| resolved(metadata, value))
    }

    /// The items of a list that is separated by commas. A line break after one, or a final comma, does no harm.
    pub fn items(self, metadata: &ObjectMeta) -> impl Iterator<Item = &str> {
        self.get(metadata).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    /// `namespace/name`, with both parts.
    pub(crate) fn qualified_reference(self, metadata: &ObjectMeta) -> Result<Option<Key>, Finding> {
        self.read(metadata, "namespace/name, with both parts", qualified)
    }
}

pub(crate) fn field_of(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}

pub(super) fn resolved(metadata: &ObjectMeta, value: &str) -> Option<Key> {
    qualified(value).or_else(|| is_object_name(value).then(|| Key::of(metadata).resolve(None, value)))
}

fn qualified(value: &str) -> Option<Key> {
    let (namespace, name) = value.split_once('/')?;
    (is_namespace_name(namespace) && is_object_name(name)).then(|| Key::new(namespace, name))
}

/// Whether deleting the object leaves Cloudflare as it is. A misspelt value is an error, and must not read as "no".
pub fn orphans(metadata: &ObjectMeta) -> Result<bool, Finding> {
    let expected = "exactly \"orphan\" to keep what is at Cloudflare, or remove it to have that deleted";
    Ok(DELETION_POLICY.read(metadata, expected, |value| (value == "orphan").then_some(()))?.is_some())
}
