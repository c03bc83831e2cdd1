//! What flaregate's binaries share. The crate is unpublished. Only [`api`], the types of the custom resources, is for
//! other programs: everything else may change in any release.
//!
//! Objects are decoded once into the [`model`] and kept in a [`Snapshot`]. From a snapshot, [`routing`], [`dns`] and
//! [`access`] work out what should exist, and [`rules`] what is wrong. Imports go down that list and never up. All of
//! it is pure; only [`watch`], [`manifest`] and [`runtime`] do I/O.

pub mod access;
pub mod api;
pub mod credentials;
pub mod dns;
pub mod manifest;
pub mod model;
pub mod proxy;
pub mod routing;
pub mod rules;
pub mod runtime;
pub mod snapshot;
#[cfg(test)]
mod testing;
pub mod watch;

pub use model::catalog::Rule;
pub use model::finding::{self, Finding, Severity};
pub use model::grant::{Grant, Reference, WantedGrant};
pub use model::hostname::Hostname;
pub use model::key::Key;
pub use model::kind::Kind;
pub use model::object::{DecodeError, Object};
pub use snapshot::{ApiGroup, Settings, Snapshot};

fn json_length(value: &impl serde::Serialize) -> usize {
    let mut counter = ByteCounter(0);
    serde_json::to_writer(&mut counter, value).map_or(0, |()| counter.0)
}

struct ByteCounter(usize);

impl std::io::Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Collects a short list of which a cluster has thousands. `collect` would leave room for four, or for what was read.
pub fn snug<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut list = Vec::with_capacity(items.size_hint().1.unwrap_or_default());
    list.extend(items);
    list
}
