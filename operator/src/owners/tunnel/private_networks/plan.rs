//! From the private networks that a tunnel asks for and the account's routes to the writes that are needed.
//!
//! A route is ours if it leads to the tunnel and its comment names that tunnel. So the routes go with the tunnel to
//! whoever adopts it, and one that a person points elsewhere is nobody's.

use std::collections::{BTreeMap, BTreeSet};

use flaregate_shared::api::PrivateRouteType;
use flaregate_shared::finding::quoted;
use flaregate_shared::model::private_network::{Network, PrivateDestination};
use serde_json::json;

use crate::cloudflare::{PrivateRoute, VirtualNetwork};
use crate::control::{Action, Change, Summary};

pub fn marker(tunnel_id: &str) -> String {
    format!("flaregate:tunnel={}", tunnel_id.to_ascii_lowercase())
}

pub fn is_ours(route: &PrivateRoute, tunnel_id: &str) -> bool {
    route.leads_to(tunnel_id) && route.comment.as_ref().is_some_and(|comment| comment.contains(&marker(tunnel_id)))
}

pub fn deletion(route: &PrivateRoute) -> Change {
    Change::new(Action::Delete, "route", &route.destination, Some(&route.id))
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// Each with its virtual network, which a hostname lacks.
    pub create: Vec<(Network, Option<VirtualNetwork>)>,
    pub delete: Vec<PrivateRoute>,
    /// Why some entries get no route.
    pub problems: Vec<String>,
}

pub fn plan(wanted: &[Network], tunnel_id: &str, routes: &[PrivateRoute], networks: &[VirtualNetwork]) -> Plan {
    let mut by_destination = BTreeMap::<PrivateDestination, Vec<&PrivateRoute>>::new();
    for route in routes {
        if let Ok(destination) = PrivateDestination::parse(route.route_type(), &route.destination) {
            by_destination.entry(destination).or_default().push(route);
        }
    }
    let (mut plan, mut kept, mut seen) = (Plan::default(), BTreeSet::new(), BTreeSet::new());
    for entry in wanted {
        let mut alike = by_destination.get(&entry.destination).into_iter().flatten();
        let network = match virtual_network(entry, networks) {
            Ok(network) => network,
            Err(problem) => {
                // It may only have been renamed.
                kept.extend(alike.map(|route| &route.id));
                plan.problems.push(problem);
                continue;
            }
        };
        let network_id = network.map(|network| &network.id);
        if !seen.insert((&entry.destination, network_id)) {
            continue;
        }
        match alike.find(|route| network_id.is_none() || route.virtual_network_id.as_ref() == network_id) {
            Some(route) if is_ours(route, tunnel_id) => _ = kept.insert(&route.id),
            Some(route) => plan.problems.push(conflict(entry, route, tunnel_id)),
            None => plan.create.push((entry.clone(), network.cloned())),
        }
    }
    plan.delete.extend(routes.iter().filter(|route| is_ours(route, tunnel_id) && !kept.contains(&route.id)).cloned());
    plan
}

fn virtual_network<'a>(entry: &Network, all: &'a [VirtualNetwork]) -> Result<Option<&'a VirtualNetwork>, String> {
    let Network { field, destination, virtual_network: name, .. } = entry;
    if destination.route_type() == PrivateRouteType::Hostname {
        return Ok(None);
    }
    let found = all.iter().find(|network| name.as_ref().map_or(network.is_default, |name| *name == network.name));
    found.map(Some).ok_or_else(|| {
        let which = name.as_ref().map_or_else(|| "that is the default".to_owned(), |name| quoted(name));
        format!("{field}: the account has no virtual network {which}. Fix: create it, or name another")
    })
}

fn conflict(Network { field, destination, .. }: &Network, route: &PrivateRoute, tunnel_id: &str) -> String {
    let (holder, fix) = match route.leads_to(tunnel_id) {
        true => ("this tunnel".to_owned(), "remove the entry"),
        false => {
            (format!("tunnel {}", route.tunnel_id.as_deref().unwrap_or_default()), "route something else, or elsewhere")
        }
    };
    format!(
        "{field}: {destination} leads to {holder} by the route {}, which is not this object's and is left as it is. \
         Fix: delete that route at Cloudflare, or {fix}",
        route.id
    )
}

impl From<Plan> for Summary {
    fn from(Plan { create, delete, problems }: Plan) -> Self {
        let creations = create.iter().map(|(entry, network)| {
            let after = network.as_ref().map(|network| json!({"virtualNetwork": network.name}));
            Change::new(Action::Create, "route", &entry.text, None).between(None, after)
        });
        Self::new(creations.chain(delete.iter().map(deletion)), problems)
    }
}

#[cfg(test)]
mod tests {
    use flaregate_shared::api::PrivateNetwork;
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    /// As written, and as Cloudflare stores it.
    const DESTINATIONS: &[(&str, &str)] =
        &[("10.0.0.9/8", "10.0.0.0/8"), ("10.0.0.1", "10.0.0.1/32"), ("*.DB.internal.", "db.internal")];

    fn route(id: &str, destination: &str, network: Option<&str>, (tunnel, marked): (&str, &str)) -> PrivateRoute {
        let route = json!({
            "id": id, "network": destination, "virtual_network_id": network, "tunnel_id": tunnel, "comment": marker(marked),
        });
        serde_json::from_value(route).unwrap()
    }

    proptest! {
        #![proptest_config(crate::base::testing::seeded())]

        #[test]
        fn one_plan_is_enough_and_touches_only_our_routes(
            entries in vec((select(DESTINATIONS), select(&[None, Some("a"), Some("b"), Some("absent")][..])), 0..6),
            existing in btree_map(
                (select(DESTINATIONS), select(&["a", "b"][..])),
                select(&[("us", "us"), ("us", "them"), ("them", "us"), ("them", "them")][..]),
                0..6,
            ),
        ) {
            let is_range = |stored: &str| stored.contains('/');
            let networks = ["a", "b"].map(|id| VirtualNetwork { id: id.into(), name: id.into(), is_default: id == "a" });
            let wanted = Vec::from_iter(entries.iter().map(|((written, stored), network)| {
                let (text, virtual_network) = (Some((*written).to_owned()), network.map(str::to_owned));
                let entry = match is_range(stored) {
                    true => PrivateNetwork { cidr: text, hostname: None, virtual_network },
                    false => PrivateNetwork { hostname: text, ..PrivateNetwork::default() },
                };
                Network::new(0, &entry).unwrap()
            }));
            let possible = existing.iter().filter(|(((_, stored), network), _)| is_range(stored) || *network == "a");
            let mut routes = Vec::from_iter(possible.map(|(((_, stored), network), owner)| {
                route(&format!("{stored} {network}"), stored, is_range(stored).then_some(*network), *owner)
            }));

            let first = plan(&wanted, "us", &routes, &networks);
            for deleted in &first.delete {
                prop_assert!(deleted.leads_to("us") && deleted.comment == Some(marker("us")));
            }
            for (entry, network) in &first.create {
                let (stored, network) = (entry.destination.to_string(), network.as_ref().map(|it| it.id.as_str()));
                prop_assert!(routes.iter().all(|it| (&it.destination, it.virtual_network_id.as_deref()) != (&stored, network)));
                routes.push(route(&format!("new {stored} {network:?}"), &stored, network, ("us", "us")));
            }
            routes.retain(|route| !first.delete.contains(route));
            prop_assert_eq!(plan(&wanted, "us", &routes, &networks), Plan { problems: first.problems, ..Plan::default() });
        }
    }
}
