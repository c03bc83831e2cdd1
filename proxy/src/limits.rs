//! The sizes and times that bound a connection, towards visitors and backends alike.

use std::time::Duration;

/// Cloudflare's edge passes 16 KB of URL and 128 KB of headers, and adds some of its own.
pub(crate) const HEAD_BYTES: usize = 160 << 10;
/// What an HTTP/1.1 connection reads at once, and so holds while the other side takes nothing.
pub(crate) const SHORT_READ: usize = 8 << 10;
pub(crate) const LONG_READ: usize = 64 << 10;
/// What the kernel holds for a peer that takes nothing. It counts towards the container's memory, and would be 4 MiB.
pub(crate) const UNSENT_BYTES: u32 = 64 << 10;
/// What it holds from a peer while the proxy takes nothing. It doubles this, and would go up to 6 MiB or more.
pub(crate) const UNREAD_BYTES: usize = 96 << 10;
/// That limit doubles the CPU for a large body. So this many connections have a higher one, and read more at once.
pub(crate) const WIDE_CONNECTIONS: usize = 32;
pub(crate) const WIDE_UNREAD_BYTES: usize = 2 << 20;
pub(crate) const WIDE_READ: usize = 256 << 10;

pub(crate) const STREAMS_PER_CONNECTION: u32 = 100;
/// What a stalled stream holds. A distant backend needs more to keep its speed.
pub(crate) const STREAM_WINDOW: u32 = 128 << 10;
pub(crate) const DISTANT_STREAM_WINDOW: u32 = 256 << 10;
/// Room for every stream, so that stalled ones cannot starve the rest.
pub(crate) const CONNECTION_WINDOW: u32 = DISTANT_STREAM_WINDOW * STREAMS_PER_CONNECTION;

/// Idle times are counted in sweeps, so that no request sets a timer.
pub(crate) const SWEEP_PERIOD: Duration = Duration::from_secs(10);
pub(crate) const IDLE_BACKEND_SWEEPS: u32 = 5;
/// Longer than the 90 seconds after which cloudflared closes, so that it never sends into a closing connection.
pub(crate) const IDLE_CLIENT_SWEEPS: u32 = 12;
/// During a drain, sweeps come this often, and a connection is closed after a second of them.
pub(crate) const DRAIN_POLL: Duration = Duration::from_millis(20);
pub(crate) const IDLE_DRAIN_POLLS: u32 = 50;

pub(crate) const MIRRORS_PER_WORKER: usize = 256;
