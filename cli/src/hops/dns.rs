//! Whether a hostname has a record that leads to its tunnel, as the CloudflareDNS objects report it.

use flaregate_operator::PUBLISHED;
use flaregate_operator::inspect::{Outcome, State};
use flaregate_shared::api::{DnsRecordStatus, RecordState};
use flaregate_shared::dns::{publisher, why_unpublished};
use flaregate_shared::model::gateway::tunnel_domain;
use flaregate_shared::routing::Binding;
use flaregate_shared::{Hostname, Key, Kind};

use super::conditions::{failing, mentions, unready};
use super::{Ask, Hop, Stage, Survey};

/// None for a route that takes any hostname.
pub fn hop(survey: &Survey<'_>, ask: &Ask<'_>) -> Option<Hop> {
    let Ask { route, hostname, .. } = ask;
    if hostname.is_any() {
        return None;
    }
    let (snapshot, is_whole) = (survey.snapshot, survey.listing.is_whole());
    let binding = Binding::of(route, snapshot);
    let reported = || failing(&ask.conditions, PUBLISHED).filter(|it| mentions(&it.message, hostname));
    let fault = match is_whole {
        true => why_unpublished(&binding, hostname, snapshot),
        false => reported().map(|condition| condition.message.clone()),
    };
    if let Some(fault) = fault {
        let is_conflict = reported().is_some_and(|it| it.reason == "DNSConflict")
            || snapshot.dns_entries(hostname).iter().any(|(_, entry)| entry.conflict == Some(true));
        return Some(missing(Outcome::failed(fault), is_conflict));
    }
    let domains = Vec::from_iter(ask.gateway.iter().flat_map(|gateway| gateway.addressed_tunnels()).map(tunnel_domain));
    let publisher = publisher(&binding, hostname, snapshot).filter(|_| is_whole);
    let mut entries = snapshot.dns_entries(hostname);
    if entries.is_empty() && publisher.is_none() {
        entries = hostname.wildcards().flat_map(|wildcard| snapshot.dns_entries(&wildcard)).collect();
    }
    let leads_here = |entry: &DnsRecordStatus| domains.is_empty() || domains.contains(&entry.target);
    if let Some((key, entry)) = entries.into_iter().min_by_key(|(_, entry)| !leads_here(entry)) {
        let hop = of_entry(key, entry);
        if hop.outcome.state == State::Ok && !leads_here(entry) {
            let found = format!("{}; that is not this route's tunnel", hop.outcome.found);
            let outcome =
                Outcome::warning(found).or_fix("unless the hostname is moving, publish it from one place only");
            return Some(Hop::new(Stage::Dns, "elsewhere", outcome).headed("DNS leads elsewhere"));
        }
        return Some(hop);
    }
    let warning = survey.warning(route, |reason, text| reason == "HostnameNotPublished" && mentions(text, hostname));
    Some(match (publisher, warning) {
        (Some(dns), _) => {
            let key = Key::of(&dns.metadata);
            let why = snapshot.get(Kind::Dns, &key).and_then(unready).unwrap_or_else(|| unwritten(&key));
            Hop::new(
                Stage::Dns,
                "pending",
                Outcome { state: State::Failed, ..why }.about(format!("{hostname} has no record")),
            )
        }
        (None, Some(warning)) => Hop::new(Stage::Dns, "in doubt", warning).headed("DNS in doubt"),
        (None, None) if is_whole => {
            let target = domains.first().map_or("the tunnel", String::as_str);
            let found = format!("no CloudflareDNS publishes {hostname}, so something else must point it at {target}");
            Hop::new(Stage::Dns, "external", Outcome::unknown(found))
        }
        (None, None) => {
            let found = format!("no CloudflareDNS that you may read has {hostname}, and its route reports no fault");
            Hop::new(Stage::Dns, "unknown", Outcome::unknown(found))
        }
    })
}

/// For a name that no listener has taken.
pub fn without_route(survey: &Survey<'_>, host: &Hostname, is_refused: bool) -> Hop {
    let names = [host.clone()].into_iter().chain(host.wildcards());
    match names.flat_map(|name| survey.snapshot.dns_entries(&name)).next() {
        Some((key, entry)) => of_entry(key, entry),
        None if is_refused => {
            missing(Outcome::failed(format!("{host} gets no record while its route is not accepted")), false)
        }
        None => {
            Hop::new(Stage::Dns, "unknown", Outcome::unknown(format!("no CloudflareDNS that you may read has {host}")))
        }
    }
}

pub fn of_entry(key: &Key, entry: &DnsRecordStatus) -> Hop {
    let DnsRecordStatus { hostname, record_type, target, .. } = entry;
    match (&entry.error, entry.status, &entry.record_id) {
        (Some(error), RecordState::Failed, _) | (Some(error), _, None) => {
            let outcome = Outcome::failed(error).about(format!("CloudflareDNS {key} cannot publish {hostname}"));
            missing(outcome, entry.conflict == Some(true))
        }
        (_, RecordState::Synced, _) | (.., Some(_)) => {
            let proxied = if entry.proxied { "proxied" } else { "not proxied" };
            let found = format!("{record_type} {hostname} -> {target}, {proxied}, of CloudflareDNS {key}");
            Hop::new(Stage::Dns, "published", Outcome::ok(found))
        }
        _ => Hop::new(Stage::Dns, "pending", unwritten(key).about(format!("{hostname} has no record"))),
    }
}

fn missing(outcome: Outcome, is_conflict: bool) -> Hop {
    match is_conflict {
        true => Hop::new(Stage::Dns, "conflict", outcome).headed("record in the way"),
        false => Hop::new(Stage::Dns, "missing", outcome),
    }
}

fn unwritten(dns: &Key) -> Outcome {
    Outcome::failed(format!("CloudflareDNS {dns} has not written it yet"))
        .or_fix("wait a moment; if it stays so, run kubectl flaregate doctor")
}
