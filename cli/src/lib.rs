//! `kubectl flaregate`: why a hostname does not work, and what to do about it. It changes nothing.
//!
//! This crate is not published, and nothing in it is meant for other programs.
//!
//! A module imports only from the rows below its own:
//!
//! | Layer | Holds |
//! |---|---|
//! | `app` | The command line, its completion, and the exit status. |
//! | `commands` | A module for each command, which makes a report. |
//! | `hops` | What the cluster knows of each hop of a hostname. It is pure. |
//! | `cluster` | The connection, the operator's settings, and as much of the cluster as the user may read. |
//! | `terminal` | Colour, tables and progress. |

pub mod app;
mod cluster;
mod commands;
mod hops;
mod terminal;
