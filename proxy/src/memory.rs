//! Keeps the making of a table from raising the proxy's peak memory more than it must.

use std::ffi::c_long;
use std::sync::LazyLock;

use mimalloc::sys::mi_option_purge_delay;
use mimalloc::{option_get, option_set};

/// How long the allocator keeps freed memory for reuse, which suits the buffers of requests.
static USUAL_DELAY: LazyLock<c_long> = LazyLock::new(|| option_get(mi_option_purge_delay));

/// Gives what `work` frees back to the system at once.
pub(crate) fn sparingly<T>(work: impl FnOnce() -> T) -> T {
    let usual = *USUAL_DELAY;
    option_set(mi_option_purge_delay, 0);
    let outcome = work();
    option_set(mi_option_purge_delay, usual);
    outcome
}
