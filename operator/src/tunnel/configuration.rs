//! Keeps a tunnel's ingress document equal to what its routes ask for.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::Snapshot;
use flaregate_shared::api::{AccessDependency, CloudflareTunnel};
use flaregate_shared::model::origin::H2cClash;
use flaregate_shared::routing::{Document, Fallback, Load, Table};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::{Remote, TunnelPass};
use crate::access::guard::{self, Clearance, Verdicts};
use crate::access::receipts;
use crate::cloudflare::{Api, Error, LONGEST_FLIGHT, Priority};
use crate::control::Failure;
use crate::planes::sidecar;

/// Every new version makes each connector rebuild all its connection pools.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Desired {
    pub document: Document,
    /// What the routes need, even if that is over a limit.
    pub load: Load,
    /// The limit that replaced the document with a single 503.
    pub excess: Option<String>,
    pub routes: usize,
    /// Rules that answer 503 because the image lacks h2c.
    pub lacking_h2c: usize,
}

/// `has_ca_pool` says whether the connectors have the CA file.
pub fn desired(tunnel: &CloudflareTunnel, table: &Table<'_>, has_ca_pool: bool, snapshot: &Snapshot) -> Desired {
    let mut document = table.document(&tunnel.spec);
    if !has_ca_pool {
        // A connector that cannot read the file keeps its previous document, withdrawn routes and all.
        document.origin_request.ca_pool = None;
        document.ingress.iter_mut().for_each(|rule| rule.origin_request.ca_pool = None);
    }
    let origins = table.entries.iter().filter_map(|(entry, _)| entry.route.origin.as_ref().ok());
    let clashes = origins.map(|origin| origin.h2c_clashes(Some(&tunnel.spec)));
    let clashes = clashes.chain(Fallback::of(&tunnel.spec).map(|fallback| fallback.h2c_clashes));
    let load = document.load();
    let excess = load.excess(snapshot.settings());
    let routes: BTreeSet<_> = table.entries.iter().map(|(entry, _)| (entry.route.kind, &entry.route.key)).collect();
    Desired {
        routes: if excess.is_some() { 0 } else { routes.len() },
        document: if excess.is_some() { Document::overloaded() } else { document },
        lacking_h2c: clashes.filter(|clashes| clashes.contains(&H2cClash::StockImage)).count(),
        load,
        excess,
    }
}

/// What a pass would publish, beside what Cloudflare has.
pub struct Preview {
    /// Null if there is no document yet.
    pub before: Value,
    pub after: Desired,
    pub is_change: bool,
    pub verdicts: Verdicts,
}

/// Plans as a pass does, and writes nothing. A `remote` with an empty id stands for a tunnel that is yet to be created.
pub async fn preview(pass: &TunnelPass<'_>, remote: &Remote, has_ca_pool: bool) -> Result<Preview, Failure> {
    let (after, clearance) = plan(pass, remote, has_ca_pool).await;
    let before = if remote.id.is_empty() {
        Value::Null
    } else {
        remote.api.tunnel_document(&remote.account, &remote.id).await?
    };
    Ok(Preview { is_change: !is_same(&before, &after.document), before, after, verdicts: clearance.verdicts })
}

async fn plan(pass: &TunnelPass<'_>, remote: &Remote, has_ca_pool: bool) -> (Desired, Clearance) {
    let mut clearance = guard::check(pass, remote).await;
    let snapshot = pass.context.cache.read();
    let table = Table::of_tunnel(&pass.key, sidecar::is_routing(pass, remote), &snapshot, |entry| {
        clearance.verdicts.guard(entry)
    });
    let mut desired = desired(&pass.object, &table, has_ca_pool, &snapshot);
    // The old receipts stay beside the new until the write is confirmed. The single 503 needs none, which makes room.
    let receipts = receipts::during_write(&pass.status.access_dependencies, &clearance.receipts);
    if let Some(excess) = desired.excess.clone().or_else(|| receipts::excess(&receipts)) {
        desired = Desired { document: Document::overloaded(), routes: 0, excess: Some(excess), ..desired };
        clearance.verdicts.deny_all("the tunnel is over a limit, and answers 503 for every route");
        clearance.receipts.clear();
    }
    (desired, clearance)
}

pub(super) async fn sync(pass: &mut TunnelPass<'_>, remote: &Remote, has_ca_pool: bool) -> Result<(), Failure> {
    // Waiting before looking lets one write carry the whole of a burst.
    if let Some(last_write) = pass.context.tunnels.get(&pass.key).last_write {
        sleep_until(last_write + WRITE_INTERVAL).await;
    }
    // Routes find their tunnel in the snapshot. Without it there, the document would lose them all.
    if pass.context.cache.read().tunnel(&pass.key).is_none_or(|cached| cached.metadata.uid != pass.object.metadata.uid)
    {
        return Err(Failure::waiting("waiting for the operator's cache to hold this object", WRITE_INTERVAL));
    }
    let (Desired { document, load, excess, routes, lacking_h2c }, clearance) = plan(pass, remote, has_ca_pool).await;
    pass.context.metrics.ingress_rules(&pass.key, load.rules);
    publish(pass, remote, document, &clearance.receipts).await?;
    clearance.announce(pass).await;
    pass.status.connected_route_count = i32::try_from(routes).ok();

    if lacking_h2c > 0 {
        let note = format!(
            "{} lacks h2c, so {lacking_h2c} rules answer 503; use the default image, or turn h2c off",
            pass.object.spec.image()
        );
        pass.warn("IncompatibleConnectorImage", &note).await;
    }
    excess.map_or(Ok(()), |excess| {
        Err(Failure::new(format!("the whole tunnel answers 503, because it needs {excess}. Fix: move routes to another tunnel, or raise the limit")))
    })
}

/// Makes `document` the tunnel's, writing only if it is not that already, and leaves `receipts` in the status.
async fn publish(
    pass: &mut TunnelPass<'_>,
    remote: &Remote,
    document: Document,
    receipts: &[AccessDependency],
) -> Result<(), Failure> {
    let (memory, key) = (&pass.context.tunnels, pass.key.clone());
    let (remembered, began) = (memory.get(&key), Instant::now());
    let is_fresh = remembered.expiry(pass.context.intervals.resync).is_none_or(|expiry| Instant::now() < expiry);
    let known = remembered.known.filter(|_| is_fresh);
    let is_known_same = known.as_ref().map(|(known, _)| **known == document);
    // Receipts change only on Cloudflare's word, never on what we remember.
    if is_known_same == Some(true) && pass.status.access_dependencies == receipts {
        return Ok(());
    }
    let only_adds = known.as_ref().is_some_and(|(known, _)| keeps_every_rule(known, &document));
    let api = remote.api.with_priority(if only_adds { Priority::Routine } else { Priority::Withdrawal });

    // From here until the answer is in, the document may be either.
    memory.distrust(&key);
    let is_stored = async |api: &Api| {
        api.tunnel_document(&remote.account, &remote.id).await.map(|stored| is_same(&stored, &document))
    };
    let differs = is_known_same == Some(false) || !is_stored(&api).await?;
    if differs {
        let pending = receipts::during_write(&pass.status.access_dependencies, receipts);
        let is_guarded = !pending.is_empty();
        if is_guarded {
            pass.status.access_dependencies = pending;
            pass.checkpoint().await?;
        }
        let written = api.put_tunnel_document(&remote.account, &remote.id, &document).await;
        memory.update(&key, |remembered| match &written {
            Err(Error::Throttled { .. }) => remembered.known = known,
            Err(Error::Unanswered { .. }) => {
                (remembered.last_write, remembered.doubt_until) =
                    (Some(Instant::now()), Some(Instant::now() + LONGEST_FLIGHT));
            }
            _ => remembered.last_write = Some(Instant::now()),
        });
        written?;
        tracing::info!(rules = document.ingress.len(), "wrote the tunnel's configuration");
        if is_guarded && !is_stored(&api.with_priority(Priority::Withdrawal)).await? {
            return Err(Failure::new("Cloudflare does not return the configuration that was just written"));
        }
    }
    if differs || pass.status.last_sync_time.is_none() {
        pass.status.last_sync_time = Some(pass.time());
    }
    // A write that got no answer may still land, so its receipts stay until a read from after that time.
    let is_in_doubt = remembered.doubt_until.is_some_and(|until| began < until);
    let kept = if is_in_doubt {
        receipts::during_write(&pass.status.access_dependencies, receipts)
    } else {
        receipts.to_vec()
    };
    if pass.status.access_dependencies != kept {
        pass.status.access_dependencies = kept;
        pass.checkpoint().await?;
    }
    memory.update(&key, |remembered| remembered.known = Some((Arc::new(document), began)));
    Ok(())
}

/// Whether `new` takes nothing away: every rule stays, and no denial comes in front of one.
fn keeps_every_rule(old: &Document, new: &Document) -> bool {
    let before: HashSet<_> = old.ingress.iter().collect();
    let (kept, added): (Vec<_>, Vec<_>) = new.ingress.iter().partition(|rule| before.contains(rule));
    kept.len() >= old.ingress.len() && added.iter().all(|rule| !rule.service.starts_with("http_status:"))
}

pub fn is_same(remote: &Value, document: &Document) -> bool {
    managed(remote) == managed(&json!(document))
}

/// The keys of a document that we manage. Cloudflare adds others, and respells absence and durations.
pub fn managed(config: &Value) -> Option<Value> {
    normalize("", &json!({"ingress": config.get("ingress"), "originRequest": config.get("originRequest")}))
}

fn normalize(name: &str, value: &Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::String(text) if text.is_empty() => None,
        Value::String(text) if name == "connectTimeout" => {
            Some(flaregate_shared::model::origin::whole_seconds(text).map_or_else(|| value.clone(), Value::from))
        }
        Value::Array(items) => Some(items.iter().map(|item| normalize(name, item)).collect()),
        Value::Object(fields) => {
            let kept = fields.iter().filter_map(|(name, field)| Some((name.clone(), normalize(name, field)?)));
            Some(Value::Object(kept.collect())).filter(|object| *object != json!({}))
        }
        _ => Some(value.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cloudflares_respelling_is_no_difference_but_an_edit_is() {
        let mut document = Document::overloaded();
        document.origin_request.connect_timeout = Some(60);
        let remote = |origin: Value| {
            let rule = json!({"hostname": "", "service": "http_status:503", "originRequest": {}});
            json!({"ingress": [rule], "originRequest": origin, "warp-routing": {"enabled": false}})
        };
        assert!(is_same(&remote(json!({"connectTimeout": "1m", "caPool": null})), &document));
        assert!(!is_same(&remote(json!({"connectTimeout": 60, "noTLSVerify": true})), &document));
        assert!(!is_same(&Value::Null, &document));
    }
}
