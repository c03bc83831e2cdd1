//! What every other module may use.

pub mod cftunnel;
mod failure;
mod fence;
pub mod json;
mod memo;
mod metrics;
#[cfg(test)]
pub mod testing;

pub use failure::Failure;
pub use fence::Fence;
pub use memo::Memo;
pub use metrics::Metrics;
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
