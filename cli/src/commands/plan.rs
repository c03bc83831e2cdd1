//! `plan`: what the operator would change at Cloudflare, in every namespace.

use anyhow::{Context, anyhow, ensure};
use flaregate_operator::inspect::overlay::Manifest;
use flaregate_operator::inspect::{State, plan};
use serde_json::json;

use super::Report;
use crate::cluster::Cluster;
use crate::terminal::{Progress, Style, clean};

pub async fn run(cluster: &Cluster, files: Vec<Manifest>, progress: &Progress, style: Style) -> anyhow::Result<Report> {
    cluster.require_crds()?;
    let not_looked_at = cluster.not_looked_at();
    ensure!(
        cluster.listing.is_whole(),
        "plan must read the whole cluster, or it would show what you may not read as deleted. status, explain and \
         check need less.\nNot looked at:\n  - {}",
        not_looked_at.join("\n  - ")
    );
    progress.show("Comparing with Cloudflare");
    let wiring = cluster.wiring().map_err(|why| anyhow!(why)).context("Cloudflare was not asked")?;
    let report = plan::report(wiring, files).await?;
    let states = report.objects.iter().map(|section| match &section.summary {
        summary if summary.error.is_some() || !summary.problems.is_empty() => State::Failed,
        summary if summary.paused || !summary.changes.is_empty() => State::Warning,
        _ => State::Ok,
    });
    Ok(Report {
        text: report.to_string().lines().map(|line| paint(line, style) + "\n").collect(),
        json: json!(report),
        state: states.max().unwrap_or(State::Ok),
        not_looked_at,
    })
}

fn paint(line: &str, style: Style) -> String {
    match line.trim_start().split(' ').next() {
        Some("+") => style.paint(State::Ok, line),
        Some("~" | "=" | "?") => style.paint(State::Warning, line),
        Some("-" | "!") => style.paint(State::Failed, line),
        _ if line.is_empty() || line.starts_with(' ') => clean(line),
        _ => style.bold(line),
    }
}
