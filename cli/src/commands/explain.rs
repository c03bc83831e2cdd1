//! `explain URL`: each hop from DNS to the endpoints, and the first that fails.
//!
//! What Cloudflare holds comes from the operator's own walk. The cluster's knowledge adds the causes and the
//! endpoints, and stands in for each hop that the walk could not look at.

use flaregate_operator::inspect::explain::{Request, Step, steps};
use flaregate_operator::inspect::{Outcome, State};
use serde_json::json;

use super::Report;
use crate::cluster::Cluster;
use crate::hops::{Hop, Stage, Survey};
use crate::terminal::{Progress, Style};

pub async fn run(cluster: &Cluster, request: &Request, progress: &Progress, style: Style) -> anyhow::Result<Report> {
    cluster.require_crds()?;
    let warnings = cluster.ingress_warnings().await;
    let known = Survey::new(&cluster.listing, &warnings).follow(&request.host, &request.path);

    progress.show("Asking Cloudflare");
    let mut not_looked_at = cluster.not_looked_at();
    let live = walk(cluster, request).await.unwrap_or_else(|why| {
        not_looked_at.push(format!("Cloudflare: {why}"));
        Vec::new()
    });
    for Step { stage, obstacle, stops, .. } in &live {
        let rest = if *stops { format!("Cloudflare from {stage} on") } else { format!("{stage} at Cloudflare") };
        not_looked_at.extend(obstacle.as_ref().map(|why| format!("{rest}: {why}")));
    }

    let hops = merge(known, &live);
    let stop = hops.iter().find(|hop| hop.has_failed() && !hop.is_open).map(|hop| hop.stage);
    let state = hops.iter().map(|hop| hop.outcome.state).max().unwrap_or(State::Ok);
    let subject = format!("{}{}", request.host, request.path);
    let verdict = match stop {
        Some(Stage::Route) if !cluster.listing.is_whole() => {
            "The request stops at Route, unless a route that you may not read takes it.".to_owned()
        }
        Some(stage) => format!("The request stops at {}.", stage.name()),
        None if hops.iter().all(|hop| hop.stage == Stage::Dns) => "The name does not lead to a tunnel.".to_owned(),
        None if hops.iter().any(|hop| hop.is_open) => "Nothing stops the request, and it meets no login.".to_owned(),
        None if not_looked_at.is_empty() => "The request gets through.".to_owned(),
        None => "Nothing that was looked at stops the request.".to_owned(),
    };
    Ok(Report {
        text: format!("{}\n{}\n{}\n", style.bold(&subject), tree(&hops, style), style.paint(state, &verdict)),
        json: json!({"hostname": request.host.as_str(), "path": request.path, "hops": hops, "stopsAt": stop}),
        state,
        not_looked_at,
    })
}

async fn walk(cluster: &Cluster, request: &Request) -> Result<Vec<Step>, String> {
    if !cluster.listing.is_whole() {
        return Err("it is asked only if you may read the whole cluster".to_owned());
    }
    steps(cluster.wiring()?, &cluster.installation.flags.planes, request).await.map_err(|error| format!("{error:#}"))
}

fn merge(known: Vec<Hop>, live: &[Step]) -> Vec<Hop> {
    let is_refused = known.iter().any(|hop| hop.stage == Stage::Route && hop.has_failed());
    let mut hops = Vec::new();
    for stage in Stage::ALL {
        let own = Vec::from_iter(known.iter().filter(|hop| hop.stage == stage).cloned());
        let fault = own.iter().find(|hop| hop.has_failed()).map(|hop| &hop.outcome);
        // A later step of a stage is the further one.
        let step = live.iter().rfind(|step| step.stage == stage.name()).filter(|step| step.obstacle.is_none());
        match (step, fault) {
            (None, _) => hops.extend(own),
            // Only Cloudflare can show the record that is in the way.
            (Some(step), Some(fault)) if step.stops && stage == Stage::Dns && !is_refused => {
                let seen = Outcome::failed(&step.found);
                hops.push(Hop::new(stage, "", Outcome { fix: fault.fix.clone().or(seen.fix.clone()), ..seen }));
            }
            (Some(step), Some(_)) if step.stops || matches!(stage, Stage::Access | Stage::Backend) => hops.extend(own),
            (Some(step), _) if step.stops => hops.push(Hop::new(stage, "", Outcome::failed(&step.found))),
            // What the cluster holds against a hop that the request passes is only worth a warning.
            (Some(step), _) => {
                hops.push(Hop::new(stage, "", Outcome::ok(&step.found)));
                let doubts = own.into_iter().filter(|hop| hop.outcome.state >= State::Warning);
                let doubts = doubts.filter(|_| stage != Stage::Dns || !is_refused);
                hops.extend(doubts.map(|hop| Hop { outcome: Outcome { state: State::Warning, ..hop.outcome }, ..hop }));
            }
        }
    }
    let with_fix = hops.iter().find(|hop| hop.has_failed() && hop.outcome.fix.is_some()).map(|hop| hop.stage);
    if let Some(first) = hops.iter_mut().find(|hop| hop.has_failed()) {
        first.outcome = first.outcome.clone().or_fix(match with_fix {
            Some(stage) if is_refused || first.stage > Stage::Dns => format!("see {} below", stage.name()),
            _ => "run kubectl flaregate plan to see what the operator would change, and what keeps it from that"
                .to_owned(),
        });
    }
    hops
}

fn tree(hops: &[Hop], style: Style) -> String {
    let lines = hops.iter().zip(1..).map(|(Hop { stage, outcome, .. }, place)| {
        let (branch, trunk) = if place == hops.len() { ("└─", " ") } else { ("├─", "│") };
        let lead = format!("{branch} {} {:<10} ", style.mark(outcome.state), stage.name());
        style.outcome(&lead, &format!("{trunk:<16}"), outcome)
    });
    lines.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(stage: &'static str, found: &str, stops: bool) -> Step {
        Step { stage, found: found.to_owned(), stops, obstacle: None }
    }

    fn merged(known: &[(Stage, Outcome)], live: &[Step]) -> String {
        let known = known.iter().map(|(stage, outcome)| Hop::new(*stage, "", outcome.clone()));
        tree(&merge(known.collect(), live), Style::default())
    }

    #[test]
    fn cloudflare_names_the_record_in_the_way_and_the_cluster_gives_the_fix() {
        let known = [(Stage::Dns, Outcome::failed("conflict. Fix: adopt it")), (Stage::Tunnel, Outcome::ok("up"))];
        assert_eq!(
            merged(&known, &[step("DNS", "A 203.0.113.7", true)]),
            "├─ ✗ DNS        A 203.0.113.7\n│               Fix: adopt it\n└─ ✓ Tunnel     up\n"
        );
    }

    #[test]
    fn the_cluster_stands_in_for_a_hop_that_could_not_be_looked_at() {
        let unknown = Step { obstacle: Some("no Secret".to_owned()), ..step("DNS", "cannot tell", true) };
        assert_eq!(merged(&[(Stage::Dns, Outcome::ok("published"))], &[unknown]), "└─ ✓ DNS        published\n");
    }

    #[test]
    fn a_fault_in_the_cluster_stops_a_request_that_cloudflare_passes_only_at_the_backend() {
        let known = [(Stage::Tunnel, Outcome::failed("stale")), (Stage::Backend, Outcome::failed("gone. Fix: add it"))];
        assert_eq!(
            merged(&known, &[step("Tunnel", "up", false), step("Backend", "the proxy", false)]),
            "├─ ✓ Tunnel     up\n├─ ! Tunnel     stale\n└─ ✗ Backend    gone\n                Fix: add it\n"
        );
    }
}
