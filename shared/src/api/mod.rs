//! The `cfgate.io/v1alpha1` kinds as they are stored. Doc comments in here become `kubectl explain` text.
//!
//! Schemas hold types, lengths, patterns and defaults. Whatever spans fields or objects is in [`crate::rules`].

mod access_application;
mod access_policy;
mod crd;
mod credentials;
mod dns;
#[cfg(test)]
mod reference;
mod tunnel;

pub use access_application::*;
pub use access_policy::*;
pub use crd::{crds, omitted_defaults, to_compact_json};
pub use credentials::*;
pub use dns::*;
pub use tunnel::*;

fn enabled() -> bool {
    true
}

/// The value of an optional string, where an empty one counts as absent, as it does in Go.
pub fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}
