//! Which `service` and `originRequest` values cloudflared accepts, and what they mean.

use ipnet::IpNet;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Service {
    /// `http`, `https`, `ws` or `wss`. The authority is `host` or `host:port`.
    Http {
        tls: bool,
        authority: String,
    },
    Unix {
        tls: bool,
        path: String,
    },
    Status(u16),
    /// Any other scheme, `h2c` and `grpc` among them: raw TCP inside a WebSocket.
    Tcp {
        scheme: String,
        authority: String,
    },
    HelloWorld,
    Bastion,
    SocksProxy,
}

impl Service {
    pub(super) fn parse(service: &str, settings: &Map<String, Value>) -> Result<Self, String> {
        match (service, service.split_once(':')) {
            (_, Some(("unix", path))) => Ok(Self::Unix { tls: false, path: path.to_owned() }),
            (_, Some(("unix+tls", path))) => Ok(Self::Unix { tls: true, path: path.to_owned() }),
            (_, Some(("http_status", code))) => match code.parse() {
                Ok(status @ 100..=999) => Ok(Self::Status(status)),
                _ => Err(format!("{code:?} is not an HTTP status")),
            },
            ("hello_world" | "hello-world", _) => Ok(Self::HelloWorld),
            ("socks-proxy", _) => Ok(Self::SocksProxy),
            _ if service == "bastion" || settings.get("bastionMode") == Some(&Value::Bool(true)) => Ok(Self::Bastion),
            _ => Self::parse_url(service).map_err(|fault| format!("service {service:?} {fault}")),
        }
    }

    /// By hand, because URL libraries give `http://host` the path `/`, which is an error here.
    fn parse_url(url: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = url.split_once("://").ok_or("needs a scheme and a host")?;
        let authority = rest.split(['?', '#']).next().unwrap_or_default();
        if authority.contains('/') {
            return Err("may not have a path");
        }
        let authority = authority.rsplit('@').next().unwrap_or_default();
        let (host, port) = authority.rsplit_once(':').filter(|_| !authority.ends_with(']')).unwrap_or((authority, ""));
        let valid = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
            && !host.is_empty()
            && host.starts_with('[') == host.ends_with(']')
            && !host.contains(|c: char| c.is_ascii_control() || " %\\^`{|}".contains(c))
            && port.chars().all(|c| c.is_ascii_digit());
        if !valid {
            return Err("is not a URL with a scheme and a host");
        }
        let (scheme, authority) = (scheme.to_ascii_lowercase(), authority.to_owned());
        Ok(match scheme.as_str() {
            "http" | "ws" => Self::Http { tls: false, authority },
            "https" | "wss" => Self::Http { tls: true, authority },
            _ => Self::Tcp { scheme, authority },
        })
    }
}

/// cloudflared's own check of the Access JWT.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessCheck {
    pub team_name: String,
    /// An empty list refuses everyone.
    pub aud_tags: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawAccess {
    required: Option<bool>,
    team_name: Option<String>,
    aud_tag: Option<Vec<String>>,
}

impl AccessCheck {
    pub(super) fn required_by(own_settings: &Map<String, Value>) -> Result<Option<Self>, String> {
        let raw = own_settings.get("access").and_then(|access| RawAccess::deserialize(access).ok());
        let Some(raw) = raw.filter(|raw| raw.required == Some(true)) else { return Ok(None) };
        let check = Self { team_name: raw.team_name.unwrap_or_default(), aud_tags: raw.aud_tag.unwrap_or_default() };
        if check.team_name.is_empty() && !check.aud_tags.is_empty() {
            return Err("access.audTag needs access.teamName".to_owned());
        }
        Ok(Some(check))
    }
}

/// The keys of an `originRequest` that cloudflared knows, each checked for its type.
pub(super) fn settings(raw: Map<String, Value>) -> Result<Map<String, Value>, String> {
    let mut known = Map::new();
    for (key, value) in raw.into_iter().filter(|(_, value)| !value.is_null()) {
        let valid = match key.as_str() {
            "connectTimeout" | "tlsTimeout" | "tcpKeepAlive" | "keepAliveTimeout" | "keepAliveConnections" => {
                value.is_i64()
            }
            "noTLSVerify"
            | "http2Origin"
            | "matchSNItoHost"
            | "disableChunkedEncoding"
            | "noHappyEyeballs"
            | "bastionMode" => value.is_boolean(),
            "httpHostHeader" | "originServerName" | "caPool" | "proxyAddress" => value.is_string(),
            "proxyType" => value == "" || value == "socks",
            "proxyPort" => value.is_u64(),
            "access" => value.is_object() && RawAccess::deserialize(&value).is_ok(),
            "ipRules" => value.as_array().is_some_and(|rules| rules.iter().all(is_ip_rule)),
            _ => continue,
        };
        if !valid {
            return Err(format!("originRequest.{key} cannot be {value}"));
        }
        known.insert(key, value);
    }
    Ok(known)
}

fn is_ip_rule(rule: &Value) -> bool {
    let is_port = |port: &Value| matches!(port.as_u64(), Some(1..=65_535));
    rule["prefix"].as_str().is_some_and(|prefix| prefix.parse::<IpNet>().is_ok())
        && rule["ports"].as_array().is_none_or(|ports| ports.iter().all(is_port))
}
