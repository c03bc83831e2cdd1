//! The kinds of `cfgate.io` and `cf.k8s.lex.la` as they are stored. Doc comments in here become `kubectl explain` text.
//!
//! Schemas hold types, lengths, patterns and defaults. Whatever spans fields or objects is in [`crate::rules`].

mod access_application;
mod access_policy;
mod class_config;
mod crd;
mod credentials;
mod dns;
mod external_backend;
mod gateway_config;
#[cfg(test)]
mod tests;
mod tunnel;

pub use access_application::*;
pub use access_policy::*;
pub use class_config::*;
pub use crd::{crds, to_compact_json};
pub use credentials::*;
pub use dns::*;
pub use external_backend::*;
pub use gateway_config::*;
pub use tunnel::*;

pub const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";
pub const NETWORKING_GROUP: &str = "networking.k8s.io";

fn enabled() -> bool {
    true
}

/// The value of an optional string, where an empty one counts as absent, as it does in Go.
pub fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}
