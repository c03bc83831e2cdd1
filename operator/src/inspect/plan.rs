//! `flaregate-operator plan`: what each controller's planner would do at Cloudflare now.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use flaregate_shared::Key;
use serde_json::json;

use super::report::{Report, Section};
use super::{Format, overlay};
use crate::control::{Pass, Summary, Wiring};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Plan as if these manifests were applied: a file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub files: Vec<PathBuf>,

    /// Namespace of the manifests that name none
    #[arg(short, long, default_value = "default")]
    pub namespace: String,

    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
}

/// The files are read first, so that a fault in them shows without a cluster.
pub async fn run(wiring: impl Future<Output = anyhow::Result<Wiring>>, args: &Args) -> anyhow::Result<ExitCode> {
    let manifests = overlay::read(&args.files, &args.namespace)?;
    let report = report(wiring.await?, manifests).await?;
    match args.output {
        Format::Text => writeln!(std::io::stdout(), "{report}")?,
        Format::Json => writeln!(std::io::stdout(), "{:#}", json!(report))?,
    }
    let is_complete = report.objects.iter().all(|section| section.summary.error.is_none());
    Ok(if is_complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub async fn report(wiring: Wiring, manifests: Vec<overlay::Manifest>) -> anyhow::Result<Report> {
    let (context, mut report) = (super::context(wiring, manifests).await?, Report::default());
    for registration in &context.controllers.all {
        let kind = registration.kind;
        let keys: Vec<Key> = context.cache.read().all(kind).map(|(key, _)| key.clone()).collect();
        for key in keys {
            let planned = registration.controller.summarize(Pass::new(&context, kind, &key)).await;
            let summary = Some(planned.unwrap_or_else(Summary::from)).filter(|it| *it != Summary::default());
            report.objects.extend(summary.map(|summary| Section { kind: kind.name(), name: key.to_string(), summary }));
        }
    }
    Ok(report)
}
