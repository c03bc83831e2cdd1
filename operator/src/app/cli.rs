//! The command line.

use std::time::Duration;

use clap::Parser;
use flaregate_shared::Settings;
use flaregate_shared::runtime::{ProcessArgs, parse_duration};
use flaregate_shared::snapshot::AccessChanges;
use url::Url;

use super::quickstart;
use crate::control::Intervals;
use crate::inspect::{explain, plan};

pub const CLOUDFLARE_API: &str = "https://api.cloudflare.com/client/v4";

/// Publishes Gateway API routes through Cloudflare Tunnel, DNS and Access
#[derive(Debug, Parser)]
#[command(name = "flaregate-operator", version)]
pub struct Cli {
    /// With none, the controllers run
    #[command(subcommand)]
    pub command: Option<Command>,

    /// Base address of the Cloudflare API
    #[arg(long, global = true, value_name = "URL", default_value = CLOUDFLARE_API, value_parser = api_url)]
    pub cloudflare_api_url: Url,

    /// Longest wait for one answer from Cloudflare
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = positive_duration)]
    pub cloudflare_request_timeout: Duration,

    /// Work only while holding the Lease cfgate.io, so that several replicas can run
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true", action = clap::ArgAction::Set)]
    pub leader_elect: bool,

    /// How often each object is compared with Cloudflare when nothing has changed; 0s turns that off
    #[arg(long, global = true, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    pub resync_interval: Duration,

    /// How often a resync also rechecks a tunnel's credentials, identity and connector token
    #[arg(long, global = true, value_name = "DURATION", default_value = "30m", value_parser = parse_duration)]
    pub full_resync_interval: Duration,

    /// What becomes of an Access-required route while its protection is changed, or cannot be checked
    #[arg(long, global = true, value_name = "MODE", default_value = "keep-serving")]
    access_changes: AccessChanges,

    #[command(flatten)]
    settings: Settings,

    #[command(flatten)]
    pub planes: crate::plane::Options,

    #[command(flatten)]
    pub process: ProcessArgs,
}

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Print what the operator would create, change and delete at Cloudflare now, and write nothing
    Plan(plan::Args),
    /// Follow a request from its DNS record to its backend, and say where it stops
    Explain(explain::Args),
    /// Delete the chart's quickstart objects, and wait until the operator has cleaned up after them
    RemoveQuickstart(quickstart::Args),
}

impl Cli {
    pub fn settings(&self) -> Settings {
        Settings { access_changes: self.access_changes, ..self.settings.clone() }
    }

    pub fn intervals(&self) -> Intervals {
        Intervals {
            resync: Some(self.resync_interval).filter(|time| !time.is_zero()),
            full_resync: self.full_resync_interval,
        }
    }
}

pub fn api_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| error.to_string())?;
    matches!(url.scheme(), "http" | "https")
        .then_some(url)
        .ok_or_else(|| "expected an http or https address".to_owned())
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    let time = parse_duration(text).map_err(|error| error.to_string())?;
    (!time.is_zero()).then_some(time).ok_or_else(|| "must be above zero".to_owned())
}
