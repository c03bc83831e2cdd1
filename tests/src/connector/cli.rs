//! The part of cloudflared's command line that a managed connector uses. A flag in the wrong place is an error.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, Parser, Subcommand, ValueEnum};
use flaregate_shared::runtime::parse_duration;
use serde::Deserialize;

use super::TUNNEL_PORT;

const LONGEST_GRACE: Duration = Duration::from_secs(180);

/// Stand in for cloudflared
#[derive(Debug, Parser)]
pub struct Cloudflared {
    #[arg(long)]
    no_autoupdate: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Tunnel(Tunnel),
}

#[derive(Debug, Args)]
struct Tunnel {
    #[arg(long)]
    no_autoupdate: bool,
    #[arg(long, env = "TUNNEL_METRICS", default_value = "127.0.0.1:20241")]
    metrics: SocketAddr,
    #[arg(long, env = "TUNNEL_GRACE_PERIOD", default_value = "30s", value_parser = parse_duration)]
    grace_period: Duration,
    #[arg(long, env = "TUNNEL_LOGLEVEL", value_parser = ["debug", "info", "warn", "error", "fatal"])]
    loglevel: Option<String>,
    #[arg(long, env = "TUNNEL_TRANSPORT_PROTOCOL", global = true, default_value = "auto")]
    protocol: Protocol,
    /// The stand-in for the edge, as host:port
    #[arg(long, env = "TUNNEL_EDGE")]
    edge: String,
    /// Where requests from the edge arrive; cloudflared has no such flag
    #[arg(long, default_value_t = (Ipv4Addr::UNSPECIFIED, TUNNEL_PORT).into())]
    listen: SocketAddr,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand)]
enum Action {
    Run {
        #[arg(long, env = "TUNNEL_TOKEN", hide_env_values = true)]
        token: Option<String>,
        #[arg(long, env = "TUNNEL_TOKEN_FILE")]
        token_file: Option<PathBuf>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Protocol {
    Auto,
    Quic,
    Http2,
}

pub(super) struct Settings {
    pub token: String,
    pub edge: String,
    pub listen: SocketAddr,
    pub metrics: SocketAddr,
    pub grace_period: Duration,
    /// QUIC, which `auto` picks, drops them.
    pub keeps_trailers: bool,
}

/// What a tunnel token holds.
#[derive(Deserialize, PartialEq)]
pub(super) struct Credentials {
    #[serde(rename = "a")]
    account_id: String,
    #[serde(rename = "t")]
    pub tunnel_id: String,
    #[serde(rename = "s")]
    secret: String,
}

impl Credentials {
    pub fn of(token: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64_STANDARD.decode(token.trim()).ok()?).ok()
    }
}

impl Cloudflared {
    pub(super) fn settings(self) -> Result<Settings> {
        let Command::Tunnel(Tunnel { metrics, grace_period, protocol, edge, listen, action, .. }) = self.command;
        let Action::Run { token, token_file } = action;
        ensure!(grace_period <= LONGEST_GRACE, "--grace-period may be {LONGEST_GRACE:?} at most");
        let token = match token {
            Some(token) => token,
            None => std::fs::read_to_string(token_file.context("set TUNNEL_TOKEN or TUNNEL_TOKEN_FILE")?)?,
        };
        ensure!(Credentials::of(&token).is_some(), "the tunnel token is not valid");
        Ok(Settings { token, edge, listen, metrics, grace_period, keeps_trailers: protocol == Protocol::Http2 })
    }
}
