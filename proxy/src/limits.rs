//! The sizes and times that bound a connection, towards visitors and backends alike.

use std::time::Duration;

pub(crate) const HEAD_BYTES: u32 = 64 << 10;
/// On HTTP/1.1. hyper reserves room for this many while it reads any head.
pub(crate) const HEADERS: usize = 2048;
/// What an HTTP/1.1 connection may hold in each direction.
pub(crate) const BUFFER_BYTES: usize = 128 << 10;

pub(crate) const STREAMS_PER_CONNECTION: u32 = 100;
pub(crate) const STREAM_WINDOW: u32 = 256 << 10;
/// Room for every stream, so that stalled ones cannot starve the rest.
pub(crate) const CONNECTION_WINDOW: u32 = STREAM_WINDOW * STREAMS_PER_CONNECTION;

/// Idle times are counted in sweeps, so that no request sets a timer.
pub(crate) const SWEEP_PERIOD: Duration = Duration::from_secs(10);
pub(crate) const IDLE_BACKEND_SWEEPS: u32 = 5;
/// Longer than the 90 seconds after which cloudflared closes, so that it never sends into a closing connection.
pub(crate) const IDLE_CLIENT_SWEEPS: u32 = 12;
/// During a drain, sweeps come this often, and a connection is closed after a second of them.
pub(crate) const DRAIN_POLL: Duration = Duration::from_millis(20);
pub(crate) const IDLE_DRAIN_POLLS: u32 = 50;

pub(crate) const MIRRORS_PER_WORKER: usize = 256;
