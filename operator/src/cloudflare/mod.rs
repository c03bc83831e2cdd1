//! A thin client for the parts of Cloudflare's API that we use.
//!
//! Reads are retried. Writes never are: one that got no answer may have landed, so the caller reads again and plans anew.

mod access;
mod account;
mod budget;
mod client;
mod dns;
mod envelope;
mod error;
mod private_routes;
mod transport;
mod tunnels;

pub use access::{AccessObject, Fields, IssuedToken, RemoteApplication, RemotePolicy, RemoteTag, RemoteToken};
pub use budget::Priority;
pub use client::{Api, Call, Cloudflare, Identified};
pub use dns::{Batch, Deletion, DnsRecord, RemoteZone, SMALL_BATCH};
pub use error::{Error, OptionalResult};
pub use private_routes::{PrivateRoute, VirtualNetwork};
pub use transport::{HttpTransport, Transport};
pub use tunnels::{ConnectorToken, RemoteConnector, RemoteTunnel, StoredDocument, TunnelApi, ingress_rules};

/// How long after we gave up on a write it is taken to be able to land.
pub const LONGEST_FLIGHT: std::time::Duration = std::time::Duration::from_secs(30);
