//! What flaregate's binaries share.

pub mod api;
pub mod model;
#[cfg(test)]
mod testing;

pub use model::kind::Kind;
