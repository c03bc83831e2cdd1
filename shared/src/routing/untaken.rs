//! Why a hostname of a route is taken by no listener.

use super::{Attachment, Binding, ListenerOwner};
use crate::finding::quoted;
use crate::model::gateway::Listener;
use crate::model::route::{Parent, Route};
use crate::{Finding, Hostname, Rule, Snapshot};

/// What is wrong, and the fix.
type Cause = (String, &'static str);

impl Binding<'_> {
    /// A finding for each hostname that is dropped while listeners take others of the route.
    pub fn untaken_hostnames(&self) -> Vec<Finding> {
        let admitting = || self.attachments.iter().filter_map(|it| Some((it, it.listeners.as_ref().ok()?)));
        let Some((first, _)) = admitting().next().filter(|_| !self.has_other_parents()) else { return Vec::new() };
        let scopes = Vec::from_iter(admitting().flat_map(|(_, it)| &it.listeners).filter_map(|it| it.scope()));
        let untaken = self.route.hostnames.iter().filter(|name| scopes.iter().all(|it| it.intersect(name).is_none()));
        let findings = untaken.map(|hostname| {
            let mut causes =
                self.attachments.iter().map(|it| obstacle(self.route, it.parent, it.holder, hostname, self.snapshot));
            let (problem, fix) = causes.find_map(|cause| cause).unwrap_or_else(|| uncovered(first.holder, &[hostname]));
            let problem = format!("{problem}, so that name is not published");
            Finding::new(Rule::HostnameNotServed, self.route.hostnames_field(), problem, fix)
        });
        findings.collect()
    }

    /// Why one hostname is dropped by a parent that takes others of the route.
    pub fn why_untaken(&self, attachment: &Attachment<'_>, hostname: &Hostname) -> Finding {
        let (problem, fix) = obstacle(self.route, attachment.parent, attachment.holder, hostname, self.snapshot)
            .unwrap_or_else(|| uncovered(attachment.holder, &[hostname]));
        Finding::new(Rule::HostnameNotServed, self.route.hostnames_field(), problem, fix)
    }
}

/// Why a parent takes none of the route's hostnames.
pub(super) fn cause(route: &Route, parent: &Parent, holder: ListenerOwner<'_>, snapshot: &Snapshot) -> Cause {
    let obstacle = route.hostnames.iter().find_map(|hostname| obstacle(route, parent, holder, hostname, snapshot));
    obstacle.unwrap_or_else(|| uncovered(holder, &Vec::from_iter(&route.hostnames)))
}

/// What keeps the route from a listener that does serve `hostname`, if there is one.
fn obstacle(
    route: &Route,
    parent: &Parent,
    holder: ListenerOwner<'_>,
    hostname: &Hostname,
    snapshot: &Snapshot,
) -> Option<Cause> {
    let serves = |it: &&Listener| it.speaks_http() && it.scope().is_some_and(|it| it.intersect(hostname).is_some());
    let mut owners = std::iter::once(holder).chain(ListenerOwner::all(holder.gateway, snapshot));
    let (owner, listener) = owners.find_map(|owner| Some((owner, owner.listeners().iter().find(serves)?)))?;
    let (why, fix) = if (owner.kind(), owner.key()) != (holder.kind(), holder.key()) {
        ("the route names another parent".to_owned(), "add that one to parentRefs")
    } else if !parent.selects(listener) {
        ("the parentRef selects another listener".to_owned(), "correct or remove sectionName and port")
    } else if !owner.admits(listener, route, snapshot) {
        (
            format!("it admits no {} from namespace {}", route.kind.plural(), route.key.namespace),
            "widen its allowedRoutes",
        )
    } else {
        owner.conflict(listener, snapshot)?;
        ("it conflicts with another listener".to_owned(), "give it a port or hostname of its own")
    };
    let name = quoted(&listener.name);
    Some((format!("listener {name} of {} {} serves {hostname}, but {why}", owner.kind(), owner.key()), fix))
}

fn uncovered(holder: ListenerOwner<'_>, hostnames: &[&Hostname]) -> Cause {
    let names = Vec::from_iter(hostnames.iter().map(|name| name.as_str()));
    let shown = if names.is_empty() { "a valid hostname".to_owned() } else { names.join(" or ") };
    let problem = format!("no listener of {} {} serves {shown}", holder.kind(), holder.key());
    let mut wildcards = holder.listeners().iter().filter_map(Listener::valid_hostname);
    match wildcards.find(|it| it.as_str().strip_prefix("*.").is_some_and(|apex| names.contains(&apex))) {
        Some(wildcard) => (format!("{problem} ({wildcard} covers only the names below it)"), "add a listener for it"),
        None => (problem, "use a hostname that a listener covers"),
    }
}
