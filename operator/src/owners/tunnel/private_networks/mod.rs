//! Keeps a tunnel's private routes at Cloudflare equal to `spec.privateNetworks`.
//!
//! They are looked at on each full pass and each resync, and not on the passes that HTTP routes bring.

mod plan;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use flaregate_shared::Finding;
use flaregate_shared::api::PrivateRouteType;
use flaregate_shared::model::private_network::Network;
use flaregate_shared::routing::private_networks::wanted;
use tokio::time::{Instant, timeout};

pub use self::plan::{deletion, is_ours};
use super::TunnelPass;
use super::identity::is_anothers;
use crate::base::Failure;
use crate::cloudflare::{Error, LONGEST_FLIGHT, Priority, PrivateRoute, TunnelApi, VirtualNetwork};
use crate::control::{ConditionType, Summary};

const SYNCED: ConditionType = ConditionType::new("PrivateNetworksSynced", "PrivateNetworkError");
/// The longest that the tunnel's document waits for these lists.
const PATIENCE: Duration = Duration::from_secs(10);
/// The wait after each creation that Cloudflare refuses, so that a full account does not use up the request budget.
const REFUSAL_DELAY: Duration = Duration::from_secs(5);

/// How the last look went.
#[derive(Clone)]
pub struct LastLook {
    outcome: Result<(), Failure>,
    /// When the next is due. None without resyncs.
    due: Option<Instant>,
    networks: Vec<VirtualNetwork>,
}

/// Why a tunnel has its pass.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Cheap,
    Full,
    /// It may come with the routes of its last holder, of which the status knows nothing.
    Adoption,
}

pub enum Plan {
    /// The tunnel has none and asks for none.
    Unused,
    Recent(LastLook),
    Looked(Result<(plan::Plan, Vec<VirtualNetwork>), Failure>),
}

/// It notes in the pass's status which types of route the next look must list.
pub async fn plan(pass: &mut TunnelPass, tunnel: &TunnelApi, occasion: Occasion) -> Plan {
    let noted = BTreeSet::from_iter(pass.status.private_route_types.iter().copied());
    if pass.object.spec.private_networks.is_empty() && noted.is_empty() && occasion != Occasion::Adoption {
        return Plan::Unused;
    }
    let last = pass.memory.private_networks.lock().get(&pass.key).filter(|_| occasion == Occasion::Cheap).cloned();
    if let Some(last) = last.as_ref().filter(|last| last.due.is_none_or(|due| Instant::now() < due)) {
        return Plan::Recent(last.clone());
    }
    let (mut entries, findings) = wanted(&pass.object, pass.context.cache.read().settings());
    let asked = BTreeSet::from_iter(entries.iter().map(|entry| entry.destination.route_type()));
    let types = match occasion {
        Occasion::Adoption => [PrivateRouteType::Cidr, PrivateRouteType::Hostname].into(),
        Occasion::Cheap | Occasion::Full => &asked | &noted,
    };
    pass.status.private_route_types = types.iter().copied().collect();
    let known = last.filter(|last| last.outcome.is_ok()).map(|last| last.networks);
    let late = |_| Err(Error::NotSent(format!("Cloudflare did not list the private routes within {PATIENCE:?}")));
    let observed = timeout(PATIENCE, observe(tunnel, &types, &entries, known)).await.unwrap_or_else(late);
    Plan::Looked(observed.map_err(Failure::from).map(|Observed { routes, networks, mut refused }| {
        // A token may lack a type that the tunnel has never used.
        refused.retain(|route_type, _| asked.contains(route_type) || noted.contains(route_type));
        entries.retain(|entry| !refused.contains_key(&entry.destination.route_type()));
        let held = routes.iter().filter(|route| is_ours(route, &tunnel.id)).map(PrivateRoute::route_type);
        // A creation that got no answer may still land, so the pass that an edit brings forgets no type.
        let in_doubt = noted.into_iter().filter(|it| occasion != Occasion::Cheap || refused.contains_key(it));
        pass.status.private_route_types = BTreeSet::from_iter(held.chain(asked).chain(in_doubt)).into_iter().collect();
        let mut plan = plan::plan(&entries, &tunnel.id, &routes, &networks);
        plan.problems.extend(findings.into_iter().filter(Finding::refuses).map(|fault| fault.to_string()));
        plan.problems.extend(refused.values().map(Error::to_string));
        (plan, networks)
    }))
}

struct Observed {
    routes: Vec<PrivateRoute>,
    networks: Vec<VirtualNetwork>,
    /// The types that Cloudflare would not list. The others go on without them.
    refused: BTreeMap<PrivateRouteType, Error>,
}

async fn observe(
    TunnelApi { api, account, .. }: &TunnelApi,
    types: &BTreeSet<PrivateRouteType>,
    entries: &[Network],
    known: Option<Vec<VirtualNetwork>>,
) -> Result<Observed, Error> {
    let (mut routes, mut refused) = (Vec::new(), BTreeMap::new());
    for route_type in types {
        match api.all_private_routes(account, *route_type).await {
            Err(refusal @ Error::Refused { .. }) => _ = refused.insert(*route_type, refusal),
            listed => routes.extend(listed?),
        }
    }
    let has_ranges = !refused.contains_key(&PrivateRouteType::Cidr)
        && entries.iter().any(|entry| entry.destination.route_type() == PrivateRouteType::Cidr);
    let networks =
        if has_ranges && known.is_none() { api.virtual_networks(account).await? } else { known.unwrap_or_default() };
    Ok(Observed { routes, networks, refused })
}

pub async fn apply(pass: &mut TunnelPass, tunnel: &TunnelApi, plan: Plan) -> Result<(), Failure> {
    let last = match plan {
        Plan::Unused => None,
        Plan::Recent(last) => Some(last),
        Plan::Looked(looked) => {
            let (outcome, networks) = match looked {
                Ok((plan, networks)) => (write(pass, tunnel, plan).await, networks),
                Err(failure) => (Err(failure), Vec::new()),
            };
            let delay = match &outcome {
                Ok(()) => pass.context.intervals.resync,
                Err(failure) => Some(failure.retry_after.unwrap_or(LONGEST_FLIGHT)),
            };
            Some(LastLook { outcome, due: delay.map(|delay| Instant::now() + delay), networks })
        }
    };
    let has_entries = !pass.object.spec.private_networks.is_empty();
    let Some(last) = last.filter(|_| has_entries || !pass.status.private_route_types.is_empty()) else {
        pass.memory.private_networks.lock().remove(&pass.key);
        pass.status.conditions.retain(|condition| condition.type_ != SYNCED.name);
        return Ok(());
    };
    pass.memory.private_networks.lock().insert(pass.key.clone(), last.clone());
    let retry_after = last.due.map(|due| due - Instant::now());
    retry_after.into_iter().for_each(|delay| pass.look_again(delay));
    pass.record(SYNCED, last.outcome.map_err(|failure| Failure { retry_after, ..failure }))
}

/// A range that replaces another is in place before that goes, but no failure to create holds a deletion back.
async fn write(pass: &mut TunnelPass, tunnel: &TunnelApi, plan: plan::Plan) -> Result<(), Failure> {
    let (TunnelApi { api, account, id }, plan::Plan { create, delete, mut problems }) = (tunnel, plan);
    let writes = !(create.is_empty() && delete.is_empty());
    // This pass may have trusted its memory of the document, which is where a move to another cluster shows.
    if writes && is_anothers(pass, &api.with_priority(Priority::Withdrawal), account, id).await? {
        return Err(Failure::new("another cluster has the tunnel, so its private routes are left alone"));
    }
    let mut delay = Duration::ZERO;
    let created = async {
        if !create.is_empty() {
            pass.checkpoint().await?;
        }
        for (entry, network) in &create {
            let route = (entry, network.as_ref().map(|network| network.id.as_str()));
            match api.create_private_route(account, id, route, &plan::marker(id)).await {
                Err(refusal @ Error::Refused { .. }) if !refusal.is_denied() => {
                    problems.push(format!("{}: {refusal}", entry.field));
                    delay += REFUSAL_DELAY;
                }
                created => created?,
            }
        }
        Ok::<_, Failure>(())
    };
    let created = created.await;
    for route in &delete {
        match api.with_priority(Priority::Withdrawal).delete_private_route(account, route).await {
            Err(refusal @ Error::Refused { .. }) => problems.push(format!("{}: {refusal}", route.destination)),
            deleted => deleted?,
        }
    }
    created?;
    let retry_after = Some(delay.max(LONGEST_FLIGHT));
    if problems.is_empty() { Ok(()) } else { Err(Failure { retry_after, ..Failure::new(problems.join("; ")) }) }
}

impl From<Plan> for Summary {
    fn from(plan: Plan) -> Self {
        match plan {
            Plan::Unused | Plan::Recent(_) => Self::default(),
            Plan::Looked(looked) => looked.map_or_else(Self::from, |(plan, _)| plan.into()),
        }
    }
}
