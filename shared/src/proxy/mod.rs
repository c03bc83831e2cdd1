//! The contract between the operator and `flaregate-proxy`: the [`Table`], and how it reaches a pod.
//!
//! `docs/reference/proxy.md` has the proxy's flags. In a pod, the Access port is on loopback, and serves
//! [`Table::access_hosts`] alone.
//!
//! # The config API
//!
//! Both calls need `Authorization: Bearer` with [`AuthToken::bearer`], and answer 401 without it.
//!
//! - `PUT /config` takes the bytes of [`Table::encode`], and answers 200 with a [`Status`] once new requests use the
//!   table. A lower version than that of the last push gets 409 and the `Status`, so that an operator whose clock is
//!   behind can go above it. An equal version is taken, and so is any version over a stored copy. More than
//!   [`LARGEST_TABLE`] bytes, packed or unpacked, get 413, and what does not decode gets 400.
//! - `GET /config` answers with the `Status`.
//!
//! A part that the proxy cannot use fails alone, and is listed in [`Status::faults`].
//!
//! # Private keys
//!
//! The API is plain HTTP, so keys are sealed under a key derived from the token. The bearer value is derived from the
//! token too, and does not reveal it. A key in clear cannot be serialised.
//!
//! # Starting and stopping
//!
//! The operator keeps the encoded [`Table::without_endpoints`] under [`STORED_TABLE_KEY`] in a ConfigMap or Secret,
//! which the pod mounts as an optional volume. The proxy looks for the file every second until it has a table.
//!
//! `/readyz` answers 200 once there is a table. The proxy is a native sidecar with a startup probe on `/readyz`, so
//! cloudflared starts after that, and the proxy gets SIGTERM only when cloudflared has drained. A pod that waits for
//! its first push is not ready, so the operator must push to unready pods too. On SIGTERM the proxy stops listening,
//! lets open requests and WebSockets finish for up to `--drain-timeout`, and exits with 0.

mod table;
mod token;
mod upstream;
mod wire;

pub use table::{Backend, BackendTarget, Entry, Host, ListenerPort, Match, Rule, Table};
pub use token::{AuthToken, PrivateKey};
pub use upstream::{ClientCertificate, Protocol, Roots, Tls, Upstream};
pub use wire::{FORMAT, LARGEST_TABLE, Source, Status, WireError};

pub use crate::model::http::*;

pub const TRAFFIC_PORT: u16 = 8080;
pub const ADMIN_PORT: u16 = 8081;
pub const ACCESS_PORT: u16 = 8082;
pub const CONFIG_PATH: &str = "/config";
pub const AUTH_TOKEN_VARIABLE: &str = "PROXY_AUTH_TOKEN";
pub const STORED_TABLE_KEY: &str = "table.json.gz";
pub const IN_FLIGHT_METRIC: &str = "cftunnel_proxy_requests_in_flight";

/// Keeps what is at its default off the wire.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
