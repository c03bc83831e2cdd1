//! `status`: a row for each hostname, from what the cluster knows. It does not ask Cloudflare.

use std::collections::{BTreeMap, BTreeSet};

use flaregate_operator::inspect::State;
use flaregate_shared::Hostname;
use serde::Serialize;
use serde_json::json;

use super::Report;
use crate::cluster::Cluster;
use crate::hops::{Hop, Stage, Survey};
use crate::terminal::{Cell, Style, clean, count};

#[derive(Default)]
struct Row<'a> {
    namespaces: BTreeSet<&'a str>,
    routes: Vec<RouteName<'a>>,
    /// Those of each route in turn.
    hops: Vec<Hop>,
}

#[derive(Serialize)]
struct RouteName<'a> {
    kind: &'static str,
    namespace: &'a str,
    name: &'a str,
}

impl Row<'_> {
    fn state(&self) -> State {
        self.hops.iter().map(|hop| hop.outcome.state).max().unwrap_or(State::Ok)
    }

    /// The first of the worst.
    fn problem(&self) -> Option<&Hop> {
        let worst = Some(self.state()).filter(|state| *state >= State::Warning)?;
        self.hops.iter().find(|hop| hop.outcome.state == worst)
    }

    fn worst(&self, stage: Stage) -> Option<&Hop> {
        self.hops.iter().filter(|hop| hop.stage == stage).rev().max_by_key(|hop| hop.outcome.state)
    }

    fn cell(&self, stage: Stage) -> Cell {
        let Some(Hop { label, outcome, .. }) = self.worst(stage) else { return ("-".to_owned(), None) };
        let others = BTreeSet::from_iter(self.hops.iter().filter(|hop| hop.stage == stage).map(|hop| &hop.label));
        let others = if stage == Stage::Route { self.routes.len() } else { others.len() }.saturating_sub(1);
        let text = if others == 0 { label.clone() } else { format!("{label} +{others}") };
        (text, Some(outcome.state).filter(|state| *state != State::Ok))
    }
}

pub async fn run(cluster: &Cluster, all_namespaces: bool, style: Style) -> anyhow::Result<Report> {
    cluster.require_crds()?;
    let warnings = cluster.ingress_warnings().await;
    let survey = Survey::new(&cluster.listing, &warnings);
    let is_shown = |namespace: &str| all_namespaces || namespace == cluster.namespace;

    let (mut rows, mut asked) = (BTreeMap::<Hostname, Row<'_>>::new(), BTreeSet::new());
    for ask in survey.asks() {
        asked.insert(ask.hostname.clone());
        let (kind, namespace, name) = (ask.route.kind.name(), &*ask.route.key.namespace, &*ask.route.key.name);
        if is_shown(namespace) {
            let row = rows.entry(ask.hostname.clone()).or_default();
            row.namespaces.insert(namespace);
            row.routes.push(RouteName { kind, namespace, name });
            row.hops.extend(survey.hops(&ask));
        }
    }
    for (namespace, hostname, hop) in survey.records().filter(|(it, name, _)| is_shown(it) && !asked.contains(name)) {
        let row = rows.entry(hostname).or_default();
        row.namespaces.insert(namespace);
        row.hops.push(hop);
    }

    let text = match (rows.is_empty(), all_namespaces, asked.len()) {
        (false, ..) => text(&rows, all_namespaces, style),
        (true, true, _) => "No hostnames found.\n".to_owned(),
        (true, false, 0) => format!("No hostnames found in namespace {}.\n", clean(&cluster.namespace)),
        (true, false, others) => {
            format!(
                "No hostnames found in namespace {}. Add -A to see {} in others.\n",
                clean(&cluster.namespace),
                count(others, "hostname")
            )
        }
    };
    let hostnames = rows.iter().map(|(hostname, row)| {
        json!({
            "hostname": hostname.as_str(),
            "state": row.state(),
            "routes": row.routes,
            "tunnel": row.worst(Stage::Tunnel),
            "dns": row.worst(Stage::Dns),
            "login": row.worst(Stage::Access),
            "problem": row.problem(),
        })
    });
    Ok(Report {
        text,
        json: json!({"hostnames": Vec::from_iter(hostnames)}),
        // What could not be seen is in the notes, and a record that another tool keeps is no gap in them.
        state: rows.values().filter_map(Row::problem).map(|hop| hop.outcome.state).max().unwrap_or(State::Ok),
        not_looked_at: cluster.not_looked_at(),
    })
}

fn text(rows: &BTreeMap<Hostname, Row<'_>>, with_namespaces: bool, style: Style) -> String {
    let skipped = usize::from(!with_namespaces);
    let cells = rows.iter().map(|(hostname, row)| {
        let verdict = match (row.problem(), row.state()) {
            (Some(problem), _) => problem.headline,
            (None, State::Ok) => "ok",
            (None, _) => "no fault seen",
        };
        let names = [Vec::from_iter(row.namespaces.iter().copied()).join(","), hostname.to_string()];
        let stages = [Stage::Route, Stage::Tunnel, Stage::Dns, Stage::Access].map(|stage| row.cell(stage));
        let cells = names.into_iter().map(|name| (name, None)).chain(stages);
        cells.chain([(verdict.to_owned(), Some(row.state()))]).skip(skipped).collect()
    });
    let header = ["NAMESPACE", "HOSTNAME", "ROUTE", "TUNNEL", "DNS", "LOGIN", "STATUS"];
    let mut text = style.table(&Vec::from_iter(header.into_iter().skip(skipped)), cells.collect());

    // A tunnel that is down is said once, however many hostnames it has.
    let (mut problems, mut positions) = (Vec::<(&Hostname, usize, &Hop)>::new(), BTreeMap::new());
    for (hostname, problem) in rows.iter().filter_map(|(hostname, row)| Some((hostname, row.problem()?))) {
        let position = *positions.entry(&problem.outcome.found).or_insert(problems.len());
        match problems.get_mut(position) {
            Some((_, others, _)) => *others += 1,
            None => problems.push((hostname, 0, problem)),
        }
    }
    for (hostname, others, Hop { outcome, .. }) in problems {
        let others = if others == 0 { String::new() } else { format!(" and {others} more") };
        let lead = format!("\n{} {}: ", style.mark(outcome.state), style.bold(&format!("{hostname}{others}")));
        text += &style.outcome(&lead, "  ", outcome);
    }
    text
}
