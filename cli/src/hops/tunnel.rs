//! Whether the tunnel behind a route's Gateway can carry requests.

use flaregate_operator::control::conditions::PROGRAMMED;
use flaregate_operator::inspect::{Outcome, State};
use flaregate_shared::api::CloudflareTunnel;
use flaregate_shared::model::gateway::Gateway;
use flaregate_shared::routing::PlaneId;
use flaregate_shared::{ApiGroup, Key, Kind, Object};

use super::conditions::{self, ACCEPTED, failing, text, unready, unreported};
use super::{Ask, Hop, Stage, Survey};
use crate::terminal::count;

/// The conditions of a CloudflareTunnel that must not be false for new routes to be served.
const ESSENTIAL: [&str; 3] = ["CredentialsValid", "TunnelReady", "ConfigurationSynced"];

pub fn hop(survey: &Survey<'_>, ask: &Ask<'_>) -> Hop {
    let Some(gateway) = ask.gateway else {
        return Hop::new(Stage::Tunnel, "unknown", Outcome::unknown("you may not read the route's Gateway"));
    };
    let named = gateway.named_tunnel().filter(|_| survey.snapshot.api_of(gateway) != Some(ApiGroup::TunnelGateway));
    let own = named.map(|key| (key, survey.snapshot.get(Kind::Tunnel, key)));
    let hop = match own {
        Some((key, Some(object @ Object::Tunnel(tunnel)))) => of_tunnel(key, tunnel, unready(object)),
        Some((key, _)) => {
            let unseen = Outcome::unknown(format!("you may not read CloudflareTunnel {key}"));
            Hop::new(Stage::Tunnel, key, gateway_fault(gateway).unwrap_or(unseen))
        }
        None => of_existing(survey, gateway),
    };
    match proxy_fault(gateway).filter(|_| hop.outcome.state < State::Warning) {
        Some(outcome) => Hop { outcome, ..hop }.headed("proxy out of date"),
        None => hop,
    }
}

fn of_tunnel(key: &Key, tunnel: &CloudflareTunnel, unready: Option<Outcome>) -> Hop {
    let (status, subject) = (tunnel.status.clone().unwrap_or_default(), format!("CloudflareTunnel {key}"));
    let fault = ESSENTIAL.iter().find_map(|name| failing(&status.conditions, name));
    let hop = |outcome| Hop::new(Stage::Tunnel, key, outcome);
    match (fault, tunnel.tunnel_id(), status.ready_replicas.and_then(|it| it.try_into().ok()).unwrap_or(0), unready) {
        (Some(fault), ..) => hop(Outcome::failed(text(fault)).about(subject)),
        (None, None, _, unready) => {
            hop(Outcome { state: State::Failed, ..unready.unwrap_or_else(|| unreported(subject)) })
        }
        (None, Some(_), 0, _) => {
            let fix = format!("see why its pods are not ready: kubectl -n {} describe pods", key.namespace);
            hop(Outcome::failed(format!("{subject} has no connector that is ready")).or_fix(fix)).headed("no connector")
        }
        // A rollout or a private network keeps it from being Ready, and stops no request.
        (None, Some(_), _, Some(unready)) => hop(Outcome { state: State::Warning, ..unready }),
        (None, Some(id), ready, None) => {
            hop(Outcome::ok(format!("{subject} ({id}), with {} ready", count(ready, "connector"))))
        }
    }
}

/// A plane of `cf.k8s.lex.la`, whose state its Gateways report.
fn of_existing(survey: &Survey<'_>, gateway: &Gateway) -> Hop {
    let plane = PlaneId::asked_by(gateway, survey.snapshot).unwrap_or_else(|| PlaneId::Dedicated(gateway.key.clone()));
    let outcome = gateway_fault(gateway).unwrap_or_else(|| match gateway.held_tunnel() {
        Some(id) => Outcome::ok(format!("{plane} ({id}), with a pod ready")),
        None => unreported(format!("Gateway {}", gateway.key)),
    });
    Hop::new(Stage::Tunnel, plane.owner().map_or(&gateway.key, |(_, key)| key), outcome)
}

fn gateway_fault(gateway: &Gateway) -> Option<Outcome> {
    let conditions = conditions::of(&gateway.status);
    let fault = [ACCEPTED, PROGRAMMED].iter().find_map(|name| failing(&conditions, name))?;
    let fix = format!("start from kubectl -n {} describe gateway {}", gateway.key.namespace, gateway.key.name);
    Some(Outcome::failed(text(fault)).about(format!("Gateway {}", gateway.key)).or_fix(fix))
}

/// The proxies go on with the table that they have, so this stops no request that they served before.
fn proxy_fault(gateway: &Gateway) -> Option<Outcome> {
    let conditions = conditions::of(&gateway.status);
    let fault = failing(&conditions, flaregate_operator::PUSHED)?;
    Some(Outcome::warning(text(fault)).about(format!("Gateway {}", gateway.key)))
}
