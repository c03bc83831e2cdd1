//! Holds a record at the tunnel that it points at, until the one that it is to move to serves its hostname.
//!
//! Cloudflare is asked for the new tunnel's document and connectors, so a move needs nothing remembered.

use std::collections::BTreeMap;
use std::time::Duration;

use flaregate_shared::dns::moves::entries_for;
use flaregate_shared::dns::tunnel_reference;
use flaregate_shared::model::gateway::TUNNEL_DOMAIN_SUFFIX;
use flaregate_shared::routing::{Entry, UNAVAILABLE};
use flaregate_shared::{Hostname, Key};
use serde_json::Value;
use tokio::time::Instant;

use super::DnsPass;
use super::desired::Desired;
use super::plan::{Edit, Item, Plan};
use crate::cloudflare::{Error, OptionalResult, RemoteConnector, ingress_rules};
use crate::control::Session;

/// Each look costs four calls, so they grow rarer as the wait goes on.
const FIRST_POLL: Duration = Duration::from_secs(1);
const LONGEST_POLL: Duration = Duration::from_secs(30);

/// The hostnames that the plan would move too early, each with the reason.
pub async fn unserved(pass: &DnsPass, session: &Session, desired: &Desired, plan: &Plan) -> BTreeMap<String, String> {
    let mut unserved = BTreeMap::new();
    let target = desired.target.as_ref().map(ToString::to_string).unwrap_or_default();
    let (Some(tunnel), Some(id)) = (tunnel_reference(&pass.object), tunnel_id(&target)) else { return unserved };
    let mut by_origin = BTreeMap::<String, Vec<Hostname>>::new();
    for edit in plan.changes().flat_map(Item::edits) {
        if let Edit::Update { before, after } = edit
            && after.content == target
            && let Some(origin) = tunnel_id(&before.content).filter(|origin| *origin != id)
        {
            by_origin.entry(origin).or_default().extend(after.name.parse().ok());
        }
    }
    for (origin, hostnames) in by_origin {
        let key = &tunnel.target;
        let causes = obstacles(pass, session, &origin, (key, &id), &hostnames).await;
        let causes =
            causes.unwrap_or_else(|error| vec![Some(format!("it could not be checked: {error}")); hostnames.len()]);
        unserved.extend(hostnames.iter().zip(causes).filter_map(|(hostname, cause)| {
            Some((
                hostname.to_string(),
                format!("the record moves once CloudflareTunnel {key} serves it, but {}", cause?),
            ))
        }));
    }
    unserved
}

/// Nothing in the cluster shows that connectors have applied a document, so a wait has to poll.
pub fn keep_looking(pass: &DnsPass, is_waiting: bool) {
    let mut waiting = pass.memory.waiting_since.lock();
    if is_waiting {
        let since = waiting.entry(pass.key.clone()).or_insert_with(Instant::now);
        pass.look_again((since.elapsed() / 4).clamp(FIRST_POLL, LONGEST_POLL));
    } else {
        waiting.remove(&pass.key);
    }
}

/// For each hostname, what the new tunnel lacks. Nothing is waited for that the old one lacks as well.
async fn obstacles(
    pass: &DnsPass,
    Session { api, account_id, .. }: &Session,
    origin: &str,
    (key, id): (&Key, &str),
    hostnames: &[Hostname],
) -> Result<Vec<Option<String>>, Error> {
    let old =
        pass.context.cache.read().tunnels().find(|(_, it)| it.tunnel_id() == Some(origin)).map(|(key, _)| key.clone());
    let is_connected = match api.connectors(account_id, origin).await.optional() {
        // The record may point at a tunnel of another account, or at nonsense.
        Err(Error::Refused { .. } | Error::NotSent(_)) if old.is_none() => false,
        listed => listed?.is_some_and(|connectors| !connectors.is_empty()),
    };
    if old.is_none() && !is_connected {
        return Ok(vec![None; hostnames.len()]);
    }
    let document = api.stored_document(account_id, id).await?;
    let lag = if is_connected { lag(&api.connectors(account_id, id).await?, document.version) } else { None };

    let snapshot = pass.context.cache.read();
    let is_proxied = snapshot.tunnel(key).is_some_and(|tunnel| tunnel.is_proxy_in_use());
    let is_published = |entry: &Entry<'_>| {
        let (host, needs_login) = (Some(entry.hostname.as_str()), entry.route.options.access_required.is_some());
        if !is_proxied {
            return has_rule(&document.config, host, entry.path.pattern().as_deref());
        }
        has_rule(&document.config, host.filter(|_| needs_login), None)
            && pass.memory.deliveries.serves(key, entry.hostname.as_str(), needs_login)
    };
    let obstacle = |hostname: &Hostname| {
        let entries = entries_for(hostname, key, &snapshot);
        if entries.is_empty() && old.as_ref().is_some_and(|old| !entries_for(hostname, old, &snapshot).is_empty()) {
            return Some("no route has that hostname there".to_owned());
        }
        let missing = entries.iter().find(|entry| !is_published(entry)).map(|entry| entry.route);
        missing.map(|route| format!("{} {} is not served there yet", route.kind, route.key)).or_else(|| lag.clone())
    };
    Ok(hostnames.iter().map(obstacle).collect())
}

fn lag(connectors: &[RemoteConnector], version: Option<i64>) -> Option<String> {
    if connectors.is_empty() {
        return Some("none of its connectors is connected".to_owned());
    }
    let is_behind = connectors.iter().any(|connector| connector.config_version < version);
    is_behind.then(|| "some of its connectors have not applied its configuration".to_owned())
}

fn has_rule(document: &Value, hostname: Option<&str>, path: Option<&str>) -> bool {
    ingress_rules(document).any(|rule| {
        let text = |field: &str| rule.get(field).and_then(Value::as_str).filter(|text| !text.is_empty());
        (text("hostname"), text("path")) == (hostname, path) && text("service") != Some(UNAVAILABLE)
    })
}

fn tunnel_id(content: &str) -> Option<String> {
    content.trim_end_matches('.').to_ascii_lowercase().strip_suffix(TUNNEL_DOMAIN_SUFFIX).map(str::to_owned)
}
