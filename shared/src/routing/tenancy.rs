//! Whose a protected hostname is, where listeners admit several namespaces to it.
//!
//! The route that protects a hostname first keeps it. Its age decides only until its application exists, and the
//! application's status from then on, so that no older route can be edited into its place.

use std::collections::BTreeSet;

use super::Binding;
use crate::api::{CloudflareAccessApplication, ObservedApplication};
use crate::model::object::by_seniority;
use crate::model::route::Route;
use crate::snapshot::Mention;
use crate::{Finding, Hostname, Key, Kind, Reference, Snapshot};

/// A route, and the application that protects one of its hostnames whole.
pub struct Protector<'a> {
    pub route: &'a Route,
    pub application: Key,
    /// None until the application exists at Cloudflare.
    pub held: Option<&'a ObservedApplication>,
}

impl<'a> Protector<'a> {
    /// Among the Access-required routes that are admitted to `hostname`, or else any whose application holds it.
    pub fn of(hostname: &Hostname, snapshot: &'a Snapshot) -> Option<Self> {
        let routes = snapshot.routes_for(hostname, true);
        let candidates = routes.into_iter().filter_map(|route| {
            let application = route.required_application()?;
            let is_granted = reference(route, application, "").authorize(snapshot).is_ok();
            let held = snapshot.application(application).and_then(|found| held_entry(found, hostname));
            let may_ask = || earlier_stranger(route, hostname, snapshot).is_none();
            (is_granted && is_admitted(route, hostname, snapshot) && may_ask()).then(|| Self {
                route,
                application: application.clone(),
                held,
            })
        });
        let first = candidates.min_by(|a, b| {
            let by_hold = a.held.is_none().cmp(&b.held.is_none());
            by_hold.then_with(|| by_seniority(&a.route.metadata, &b.route.metadata))
        });
        let Some(first) = first else { return Self::holding(hostname, snapshot).next() };
        // Asking for a login must not take a hostname from a namespace that has one there without requiring it.
        let is_another = |other: &Self| other.route.key.namespace != first.route.key.namespace;
        let holder = first.held.is_none().then(|| Self::holding(hostname, snapshot).find(is_another)).flatten();
        Some(holder.unwrap_or(first))
    }

    /// Each application that holds `hostname` for a route, whether or not that requires it.
    pub(crate) fn holding(hostname: &Hostname, snapshot: &'a Snapshot) -> impl Iterator<Item = Self> {
        let any = snapshot.applications().next().map(|_| snapshot.routes_about(&Mention::Hostname(Some(hostname))));
        any.into_iter().flatten().flat_map(move |route| {
            snapshot.applications_targeting(route).filter_map(move |application| {
                let held = held_entry(application, hostname).filter(|held| {
                    let target = held.target_ref.as_ref();
                    target.is_some_and(|it| {
                        (Kind::from(it.kind), &*it.name) == (route.kind, &*route.key.name)
                            && it.namespace.as_deref() == Some(&*route.key.namespace)
                    })
                })?;
                let application = Key::of(&application.metadata);
                is_admitted(route, hostname, snapshot).then_some(Self { route, application, held: Some(held) })
            })
        })
    }

    /// Passes if `route` is of a namespace that was there first, or may use the application. `field` is to blame.
    pub fn admit(&self, route: &Route, hostname: &Hostname, field: &str, snapshot: &Snapshot) -> Result<(), Finding> {
        let namespace = &*route.key.namespace;
        let was_first = || match self.held.filter(|held| !held.namespaces.is_empty()) {
            Some(held) => held.namespaces.iter().any(|earlier| earlier == namespace),
            None => by_seniority(&route.metadata, &self.route.metadata).is_lt(),
        };
        if *namespace == *self.route.key.namespace || was_first() {
            return Ok(());
        }
        reference(route, &self.application, field).authorize(snapshot).map_err(|fault| Finding {
            problem: format!("namespace {} protects {hostname}, and {}", self.route.key.namespace, fault.problem),
            fix: format!("use another hostname, or have that namespace {}", fault.fix),
            ..fault
        })
    }
}

/// An older route of another namespace on `hostname`, in front of which `route` may not put a new login with the
/// tunnel's token.
pub(crate) fn earlier_stranger<'a>(route: &Route, hostname: &Hostname, snapshot: &'a Snapshot) -> Option<&'a Route> {
    let own = snapshot.application(route.login.as_ref().and(route.required_application())?);
    if own.is_some_and(|own| held_entry(own, hostname).is_some()) {
        return None;
    }
    admitted_routes(hostname, snapshot).find(|other| {
        other.key.namespace != route.key.namespace && by_seniority(&other.metadata, &route.metadata).is_lt()
    })
}

/// The namespaces that were admitted to `hostname` no later than `route`, for its application to record.
pub fn namespaces_until(route: &Route, hostname: &Hostname, snapshot: &Snapshot) -> Vec<String> {
    let earlier = admitted_routes(hostname, snapshot).filter(|it| by_seniority(&it.metadata, &route.metadata).is_lt());
    Vec::from_iter(BTreeSet::from_iter(earlier.chain([route]).map(|it| it.key.namespace.to_string())))
}

/// The routes that some listener admits to `hostname`, before anyone's protection has had its say.
pub(crate) fn admitted_routes<'a>(hostname: &Hostname, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Route> {
    let routes = snapshot.routes_for(hostname, false).into_iter();
    routes.map(|route| &**route).filter(move |route| is_admitted(route, hostname, snapshot))
}

pub(crate) fn is_admitted(route: &Route, hostname: &Hostname, snapshot: &Snapshot) -> bool {
    Binding::by_listeners(route, snapshot).served_hostnames().contains(hostname)
}

fn held_entry<'a>(
    application: &'a CloudflareAccessApplication,
    hostname: &Hostname,
) -> Option<&'a ObservedApplication> {
    application.held().find(|entry| entry.domain.as_deref() == Some(hostname.as_str()))
}

fn reference(route: &Route, application: &Key, field: &str) -> Reference {
    Reference::new(field, (route.kind, &route.key), (Kind::AccessApplication, application))
}
