//! From routes to a tunnel's ingress document, or to the proxy's table.
//!
//! A [`Binding`] says where one route attaches, and on which [`Plane`]. Its [`Entry`]s, one for each hostname and
//! match, go into a [`Ranking`], which puts them in the order of Gateway API's precedence and either renders the
//! [`Document`] or is compiled for the proxy.

mod attach;
mod backend;
pub mod backend_tls;
pub(crate) mod catch_all;
mod compile;
mod departure;
mod document;
mod entry;
pub mod fairness;
mod fallback;
#[cfg(test)]
mod ingress_tests;
mod listener_ports;
mod listeners;
mod ownership;
pub mod plane;
pub mod private_networks;
#[cfg(test)]
mod proxied_tests;
pub(crate) mod public_paths;
mod ranking;
mod reason;
pub mod shadow;
mod shed;
pub mod tcp;
pub mod tenancy;
mod untaken;
mod upstream;

pub use attach::{Admitted, Attachment, Binding, tunnel_of};
pub use backend::{Backend, endpoints_behind, rule_backend};
pub use compile::compile_local;
pub use departure::{former_tunnels, tunnels_left};
pub use document::{Document, IngressRule, UNAVAILABLE};
pub use entry::{Action, Entry};
pub use fallback::Fallback;
pub use listeners::{ListenerOwner, client_certificate};
pub(crate) use ownership::{HostnameOwnership, check_ownership};
pub use plane::{Plane, PlaneId};
pub use ranking::{Gate, Guard, Ranking};
pub use reason::{Reason, Rejection};
pub use shed::{LeftOut, RouteId};
pub use upstream::ProxyBackend;
pub(crate) use upstream::external_address;

pub use crate::snapshot::{Limit, Load};
