//! Shares of traffic that hold over a few dozen requests, where random draws would need thousands.

use std::sync::atomic::{AtomicU64, Ordering};

/// 2^64 over the golden ratio. Its multiples fill a range more evenly than those of any other step, and have no period
/// for a pattern in the traffic to fall in with.
const GOLDEN_STEP: u64 = 0x9E37_79B9_7F4A_7C15;

pub(crate) struct TrafficSplit(AtomicU64);

impl Default for TrafficSplit {
    /// Starts anywhere, so that frequent new tables do not favour the first share.
    fn default() -> Self {
        Self(AtomicU64::new(rand::random()))
    }
}

impl TrafficSplit {
    /// The next number below `total`.
    pub(crate) fn draw(&self, total: u64) -> u64 {
        let fraction = self.0.fetch_add(GOLDEN_STEP, Ordering::Relaxed);
        ((u128::from(fraction) * u128::from(total)) >> u64::BITS) as u64
    }
}
