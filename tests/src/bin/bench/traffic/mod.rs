//! Traffic through the built proxy: beside nginx, behind the real cloudflared, and to visitors who stop reading.

mod nginx;
pub mod pod;
pub mod proxy;
mod rig;
mod sites;
pub mod stalled;
