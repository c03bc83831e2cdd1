//! The flaregate operator: it makes Cloudflare match what the cluster asks for.
//!
//! [`control`] runs passes. Each of [`tunnel`], [`dns`], [`access`], [`planes`] and [`gateway`] works out what is
//! desired, observes, plans with a pure function and applies the plan. Their I/O goes through [`cloudflare`] and
//! [`cluster`], but for the tables that are pushed to the proxy.

pub mod access;
pub mod cli;
pub mod cloudflare;
pub mod cluster;
pub mod control;
pub mod dns;
pub mod gateway;
pub mod inspect;
pub mod planes;
pub mod serve;
pub mod tunnel;

use sha2::{Digest, Sha256};

/// SHA-256 in lower-case hexadecimal, which is what generated names and markers are cut from.
pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The first `digits` characters of [`sha256_hex`].
pub fn short_hash(bytes: impl AsRef<[u8]>, digits: usize) -> String {
    let mut hash = sha256_hex(bytes);
    hash.truncate(digits);
    hash
}
