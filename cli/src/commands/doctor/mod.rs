//! `doctor`: whether the installation is sound.

mod certificate;
mod crds;
mod operator;
mod webhook;

use flaregate_operator::inspect::account::{Examination, examine};
use flaregate_operator::inspect::{Outcome, State};
use flaregate_shared::Kind;
use serde::Serialize;
use serde_json::json;

use super::Report;
use crate::cluster::Cluster;
use crate::hops::conditions::unready;
use crate::terminal::{Progress, Style, count};

#[derive(Serialize)]
struct Check<'a> {
    topic: String,
    #[serde(flatten)]
    outcome: &'a Outcome,
}

pub async fn run(cluster: &Cluster, progress: &Progress, style: Style) -> Report {
    progress.show("Checking the CRDs, the operator and the webhook");
    let (crds, operator, webhook) =
        tokio::join!(crds::check(cluster), operator::check(cluster), webhook::check(cluster));

    progress.show("Asking Cloudflare");
    let mut not_looked_at = cluster.not_looked_at();
    let Examination { tokens, zones, quotas, connectors } = match cluster.wiring() {
        Ok(wiring) => examine(wiring, &cluster.installation.flags.planes, cluster.listing.is_whole()).await,
        Err(why) => {
            not_looked_at.push(format!("tokens, zones, quotas and connectors: {why}"));
            Examination::default()
        }
    };
    if tokens.iter().any(|outcome| outcome.state == State::Unknown) {
        not_looked_at.push("the zones and quotas of each token that could not be tried".to_owned());
    }
    let sections = [
        ("CRDs", crds),
        ("Operator", operator),
        ("Webhook", webhook),
        ("Tokens", tokens),
        ("Zones", zones),
        ("Quotas", quotas),
        ("Connectors", connectors),
        ("Objects", objects(cluster)),
    ];

    let mut text = String::new();
    for (title, outcomes) in sections.iter().filter(|(_, outcomes)| !outcomes.is_empty()) {
        text += &format!("{}\n", style.bold(title));
        text.extend(outcomes.iter().map(|it| style.outcome(&format!("  {} ", style.mark(it.state)), "    ", it)));
    }
    let all = || sections.iter().flat_map(|(title, outcomes)| outcomes.iter().map(move |outcome| (title, outcome)));
    let [passed, unknown, warnings, failed] = [State::Ok, State::Unknown, State::Warning, State::Failed]
        .map(|state| all().filter(|(_, outcome)| outcome.state == state).count());
    let state = all().map(|(_, outcome)| outcome.state).max().unwrap_or(State::Ok);
    let skipped = if unknown == 0 { String::new() } else { format!(", {unknown} could not be made") };
    let summary =
        format!("{} passed, {failed} failed, {}{skipped}.", count(passed, "check"), count(warnings, "warning"));
    let checks = all().map(|(title, outcome)| Check { topic: title.to_lowercase(), outcome });
    Report {
        text: format!("{text}\n{}\n", style.paint(state, &summary)),
        json: json!({"checks": Vec::from_iter(checks)}),
        state,
        not_looked_at,
    }
}

/// A write that Cloudflare refuses shows only here, since the tokens are tried with reads.
fn objects(cluster: &Cluster) -> Vec<Outcome> {
    let kinds = [Kind::Tunnel, Kind::Dns, Kind::AccessPolicy, Kind::AccessApplication];
    let all = Vec::from_iter(kinds.into_iter().flat_map(|kind| cluster.listing.snapshot.all(kind)));
    let faults = Vec::from_iter(all.iter().filter_map(|(_, object)| unready(object)));
    let ready =
        (!all.is_empty() && faults.is_empty()).then(|| format!("every object of cfgate.io is Ready ({})", all.len()));
    faults.into_iter().chain(ready.map(Outcome::ok)).collect()
}
