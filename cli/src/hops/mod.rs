//! What the cluster knows of each hop of a hostname. It is pure.
//!
//! Where the whole cluster is in sight, the operator's own rules give the verdicts, so they hold while it is down.
//! Otherwise the verdicts are those that it has written into the objects that are in sight.

mod backend;
pub mod conditions;
mod dns;
mod login;
mod route;
#[cfg(test)]
mod tests;
mod tunnel;

use std::cell::OnceCell;
use std::collections::BTreeMap;

use flaregate_operator::inspect::{Outcome, State, coverage};
use flaregate_shared::model::gateway::{Gateway, TUNNEL_DOMAIN_SUFFIX};
use flaregate_shared::model::object::by_seniority;
use flaregate_shared::model::route::Route;
use flaregate_shared::routing::RouteId;
use flaregate_shared::watch::Listing;
use flaregate_shared::{Hostname, Snapshot};
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Serialize;

/// In the order in which a request meets them.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Dns,
    Access,
    Tunnel,
    /// The ingress rule that Cloudflare holds, of which the cluster knows nothing.
    Rule,
    Route,
    Backend,
    Endpoints,
}

impl Stage {
    pub const ALL: [Self; 7] =
        [Self::Dns, Self::Access, Self::Tunnel, Self::Rule, Self::Route, Self::Backend, Self::Endpoints];

    pub fn name(self) -> &'static str {
        match self {
            Self::Dns => "DNS",
            Self::Access => "Access",
            Self::Tunnel => "Tunnel",
            Self::Rule => "Rule",
            Self::Route => "Route",
            Self::Backend => "Backend",
            Self::Endpoints => "Endpoints",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hop {
    pub stage: Stage,
    /// A word or a name, for a table.
    #[serde(skip)]
    pub label: String,
    /// What is wrong, in a few words.
    #[serde(skip)]
    pub headline: &'static str,
    /// Its fault is that it stops nobody.
    #[serde(skip)]
    pub is_open: bool,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl Hop {
    pub fn new(stage: Stage, label: impl ToString, outcome: Outcome) -> Self {
        let headline = match stage {
            Stage::Dns => "no DNS record",
            Stage::Access => "login not ready",
            Stage::Tunnel | Stage::Rule => "tunnel not ready",
            Stage::Route => "route refused",
            Stage::Backend => "no backend",
            Stage::Endpoints => "no endpoints",
        };
        Self { stage, label: label.to_string(), headline, is_open: false, outcome }
    }

    fn headed(self, headline: &'static str) -> Self {
        Self { headline, ..self }
    }

    pub fn has_failed(&self) -> bool {
        self.outcome.state == State::Failed
    }
}

/// The cluster, as far as it is in sight.
pub struct Survey<'a> {
    listing: &'a Listing,
    snapshot: &'a Snapshot,
    /// About Ingresses, the newest first.
    warnings: &'a [Event],
    left_out: OnceCell<BTreeMap<RouteId, String>>,
}

/// One route's request for one hostname.
pub struct Ask<'a> {
    pub route: &'a Route,
    pub hostname: Hostname,
    /// Whether a listener has taken it, as far as that is known.
    is_admitted: bool,
    verdict: Hop,
    gateway: Option<&'a Gateway>,
    /// What the operator has written on the route for that parent.
    conditions: Vec<Condition>,
}

impl<'a> Survey<'a> {
    pub fn new(listing: &'a Listing, warnings: &'a [Event]) -> Self {
        Self { listing, snapshot: &listing.snapshot, warnings, left_out: OnceCell::new() }
    }

    /// What each route asks for, unless it is another controller's.
    pub fn asks(&self) -> Vec<Ask<'a>> {
        let of_route = |route: &'a Route| {
            route::hostnames(self, route).into_iter().filter_map(move |hostname| route::ask(self, route, &hostname))
        };
        self.snapshot.all_routes().flat_map(|route| of_route(route)).collect()
    }

    /// Every hop of a hostname, on all of its paths, with causes before their effects.
    pub fn hops(&self, ask: &Ask<'_>) -> Vec<Hop> {
        if !ask.is_admitted {
            return vec![ask.verdict.clone()];
        }
        let front = [
            Some(ask.verdict.clone()),
            Some(tunnel::hop(self, ask)),
            dns::hop(self, ask),
            Some(login::hop(self, ask, None)),
        ];
        let rules = ask.route.rules_on(&ask.hostname).flat_map(|rule| backend::hops(self, ask, rule));
        front.into_iter().flatten().chain(rules).collect()
    }

    /// The hostnames that CloudflareDNS objects have listed, each with the object's namespace and its record.
    pub fn records(&self) -> impl Iterator<Item = (&'a str, Hostname, Hop)> + use<'a> {
        self.snapshot.all_dns().flat_map(|(key, dns)| {
            let entries = dns.records().iter();
            entries.filter_map(move |entry| {
                Some((&*key.namespace, entry.hostname.parse().ok()?, dns::of_entry(key, entry)))
            })
        })
    }

    /// The hops of one request, in its order. It is taken to be a GET with no headers and no query.
    pub fn follow(&self, host: &Hostname, path: &str) -> Vec<Hop> {
        let may_ask =
            |route: &&'a Route| route.hostnames.is_empty() || route.hostnames.iter().any(|it| it.covers(host));
        let routes = self.snapshot.all_routes().map(|route| &**route).filter(may_ask);
        let (mut admitted, mut refused): (Vec<_>, Vec<_>) =
            routes.filter_map(|route| route::ask(self, route, host)).partition(|ask| ask.is_admitted);
        // During a move several tunnels have the hostname, and its record says which one gets the request.
        let entries = self.snapshot.dns_entries(host);
        let is_in_dns =
            |id: &str| entries.iter().any(|(_, it)| it.target.strip_suffix(TUNNEL_DOMAIN_SUFFIX) == Some(id));
        let is_reached = |ask: &Ask<'_>| ask.gateway.is_some_and(|gateway| gateway.addressed_tunnels().any(is_in_dns));
        if admitted.iter().any(is_reached) {
            admitted.retain(is_reached);
        }
        // A route without hostnames has not asked for this one in particular.
        let is_named = |ask: &Ask<'_>| !ask.route.hostnames.is_empty();
        if !admitted.is_empty() || refused.iter().any(is_named) {
            refused.retain(is_named);
        }
        let matches = admitted.iter().flat_map(|ask| {
            let rules = ask.route.rules_on(host).filter(|(_, rule)| rule.matchable);
            rules.flat_map(move |rule| rule.1.matches.iter().map(move |matched| (ask, rule, matched)))
        });
        let taker =
            matches.filter(|(.., matched)| coverage::matches(matched, path)).min_by(|(a, _, one), (b, _, other)| {
                let by_host = b.hostname.specificity().cmp(&a.hostname.specificity());
                by_host.then(one.by_precedence(other)).then(by_seniority(&a.route.metadata, &b.route.metadata))
            });

        let mut hops = Vec::new();
        match taker.map(|(ask, ..)| ask).or(admitted.first()) {
            Some(ask) => {
                hops.extend(dns::hop(self, ask));
                hops.extend([login::hop(self, ask, Some(path)), tunnel::hop(self, ask)]);
            }
            None => hops.push(dns::without_route(self, host, !refused.is_empty())),
        }
        match (taker, admitted.first()) {
            (Some((ask, rule, _)), _) => {
                hops.push(ask.verdict.clone());
                refused.iter_mut().for_each(|other| other.verdict.outcome.state = State::Warning);
                hops.extend(backend::hops(self, ask, rule));
            }
            _ if !refused.is_empty() => {}
            (None, Some(Ask { route, .. })) => {
                let found =
                    format!("{} {} has {host}, but no rule that matches a GET of {path:?}", route.kind, route.key);
                hops.push(Hop::new(Stage::Route, "", Outcome::failed(found).or_fix("add a rule for that path")));
            }
            (None, None) => hops.extend(self.nobody_asks(host)),
        }
        hops.extend(refused.into_iter().map(|ask| ask.verdict));
        hops.sort_by_key(|hop| hop.stage);
        hops
    }

    /// None for a name that a CloudflareDNS points somewhere other than at a tunnel.
    fn nobody_asks(&self, host: &Hostname) -> Option<Hop> {
        let entries = self.snapshot.dns_entries(host);
        (entries.is_empty() || entries.iter().any(|(_, entry)| entry.target.ends_with(TUNNEL_DOMAIN_SUFFIX))).then(
            || {
                let whose = if self.listing.is_whole() { "of flaregate's" } else { "that you may read" };
                let outcome = Outcome::failed(format!("no route or Ingress {whose} asks for {host}"));
                Hop::new(Stage::Route, "", outcome.or_fix("add the hostname to one, or check the spelling"))
            },
        )
    }

    /// The operator's newest warning about an Ingress that `is_wanted`, given its reason and its text.
    fn warning(&self, route: &Route, is_wanted: impl Fn(&str, &str) -> bool) -> Option<Outcome> {
        self.warnings.iter().filter(|event| event.involved_object.uid == route.metadata.uid).find_map(|event| {
            let (reason, message) = (event.reason.as_deref()?, event.message.as_deref()?);
            let lead = format!("the operator warned at {:.0}", event.event_time.as_ref()?.0);
            is_wanted(reason, message).then(|| Outcome::warning(message).about(lead))
        })
    }
}
