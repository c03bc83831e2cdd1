//! `check PATH…`: the webhook's verdicts on files. It uses no cluster.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use flaregate_operator::inspect::State;
use flaregate_shared::Settings;
use flaregate_webhook::check::{self, Check};

use super::Format;
use crate::cluster::Connection;
use crate::terminal::Style;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Manifests that the cluster holds already, which are looked up and not judged; may be repeated
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,

    /// The manifests as they were before, so that objects found there are judged as updates; may be repeated
    #[arg(long, value_name = "PATH")]
    previous: Vec<PathBuf>,

    /// Your own rules in CEL, as YAML
    #[arg(long, value_name = "PATH")]
    policy_file: Option<PathBuf>,

    #[command(flatten, next_help_heading = "Settings of your installation")]
    settings: Settings,
}

pub fn run(args: Args, connection: &Connection, format: Format, style: Style) -> Result<(String, State)> {
    if let Some(context) = &connection.context {
        let fix = "Pass the manifests that the cluster holds with --with";
        ensure!(
            !Path::new(context).exists(),
            "--context {context} is a path, but names a kubeconfig context here. {fix}"
        );
    }
    let output = match format {
        Format::Text => check::Format::Text,
        Format::Json => check::Format::Json,
        Format::Github => check::Format::Github,
    };
    let namespace = connection.namespace.clone().unwrap_or_else(|| "default".to_owned());
    let check = Check { paths: args.paths, previous: args.previous, context: args.with, namespace, output };
    let report = check.report(args.settings, args.policy_file.as_deref()).map_err(|error| {
        // The library knows that flag by the webhook's name for it.
        error.to_string().strip_prefix("--context ").map_or(error, |fault| anyhow!("--with {fault}"))
    })?;
    let state = match (report.refusals(), report.is_spotless()) {
        (0, true) => State::Ok,
        (0, false) => State::Warning,
        _ => State::Failed,
    };
    let text = report.render(output)?;
    Ok((
        if format == Format::Text { text.lines().map(|line| paint(line, style) + "\n").collect() } else { text },
        state,
    ))
}

fn paint(line: &str, style: Style) -> String {
    let painted = line.split_once(": ").and_then(|(place, rest)| {
        let (level, message) = rest.split_once(": ")?;
        let levels = [("error", State::Failed), ("warning", State::Warning), ("note", State::Unknown)];
        let (_, state) = levels.into_iter().find(|(name, _)| *name == level)?;
        Some(format!("{}: {}: {message}", style.bold(place), style.paint(state, level)))
    });
    painted.unwrap_or_else(|| line.to_owned())
}
