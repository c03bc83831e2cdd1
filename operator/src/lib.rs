//! The flaregate operator: it makes Cloudflare match what the cluster asks for.
//!
//! This crate is not published, and nothing in it is meant for other programs.
//!
//! A module imports only from the rows below its own:
//!
//! | Layer | Holds |
//! |---|---|
//! | `app` | The command line, which controller takes which kind, and what wakes what. |
//! | `inspect` | `plan`, `explain`, and the checks of `doctor` that ask Cloudflare. |
//! | `owners`, `dns`, `access`, `gateway`, `retention` | The controllers. |
//! | `connectors`, `document`, `delivery` | The steps of the tunnel pipeline: pods, document and proxy table. |
//! | `plane` | What the objects of a tunnel's pods are called. |
//! | `control` | Queues, passes, finalizers and leadership. |
//! | `cloudflare`, `cluster` | The two clients. |
//! | `base` | Failures, the fence, caches and metrics. |

mod access;
pub mod app;
pub mod base;
pub mod cloudflare;
pub mod cluster;
mod connectors;
pub mod control;
mod delivery;
mod dns;
pub mod document;
mod gateway;
pub mod inspect;
mod owners;
pub mod plane;
pub mod retention;

// The names of conditions that the kubectl plugin reads.
pub use delivery::PUSHED;
pub use gateway::{ACCESS_PROTECTED, PUBLISHED};
