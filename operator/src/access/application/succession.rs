//! Whose applications an object takes over.
//!
//! One that a person wrote names its predecessor. A generated one cannot, and its route must not: a tenant could then
//! take any application on a hostname that it may use. So it follows its policies, whose owner has asked for the move,
//! and takes only what already admits the same people.

use std::collections::BTreeSet;
use std::sync::Arc;

use flaregate_shared::api::CloudflareAccessPolicy;
use flaregate_shared::model::annotations::ADOPT_FROM;
use flaregate_shared::model::login::is_generated;
use flaregate_shared::rules::living_owner;

use super::desired::Desired;
use super::{ApplicationPass, domain_of};
use crate::access::comparison::same_domain;
use crate::access::owner::{Owner, Ownership};
use crate::access::scope::Scope;
use crate::base::Failure;
use crate::cloudflare::{Fields, RemoteApplication};

/// What asks for a takeover, in a form that changes when someone asks anew.
pub fn request<'a>(
    pass: &ApplicationPass,
    policies: impl Iterator<Item = &'a CloudflareAccessPolicy>,
) -> Option<String> {
    if !is_generated(&pass.object) {
        return pass.predecessor();
    }
    let requests: BTreeSet<&str> = policies.filter_map(|policy| ADOPT_FROM.get(&policy.metadata)).collect();
    (!requests.is_empty()).then(|| Vec::from_iter(requests).join(","))
}

/// For an object with a [`request`].
pub async fn predecessor(
    pass: &ApplicationPass,
    scope: &Scope,
    desired: &[Desired],
) -> Result<Option<String>, Failure> {
    let (owner, remote) = (&scope.owner, scope.account.list::<RemoteApplication>().await?);
    // More routes may come long after the request was first carried out, but what has been taken away since stays so.
    let was_ours = |it: &RemoteApplication| pass.status.applications.iter().any(|own| own.id.as_ref() == Some(&it.id));
    let is_lost = |it: &Arc<RemoteApplication>| was_ours(it) && owner.of_application(it) != Ownership::Ours;
    if pass.status.adopted_from.is_some() && remote.iter().any(is_lost) {
        return Ok(None);
    }
    if !is_generated(&pass.object) {
        return Ok(owner.predecessor.clone());
    }
    let snapshot = pass.context.cache.read();
    let is_gone = |id: &String| pass.subject.as_ref().is_some_and(|heir| living_owner(heir, id, &snapshot).is_none());
    Ok(same_login(&pass.key.name, desired, owner, &remote).filter(is_gone))
}

/// The owner of the foreign applications at the wanted domains, if all were generated for a route of the same name
/// and admit the same people.
fn same_login(stem: &str, desired: &[Desired], owner: &Owner, remote: &[Arc<RemoteApplication>]) -> Option<String> {
    let mut owners = BTreeSet::new();
    for found in remote.iter().filter(|it| owner.of_application(it) == Ownership::Foreign) {
        let domain = domain_of(found);
        let Some(wanted) = desired.iter().find(|wanted| same_domain(&wanted.domain) == domain) else { continue };
        let body = Fields::of(&wanted.body);
        let links: BTreeSet<&str> = body.list("policies").iter().filter_map(|link| link.get("id")?.as_str()).collect();
        let is_same = if wanted.is_public { is_open(found) } else { links == found.policy_ids().collect() };
        if !found.fields.text("name").starts_with(stem) || !is_same {
            return None;
        }
        owners.extend(owner.owners_of(found));
    }
    owners.pop_first().filter(|_| owners.is_empty()).map(str::to_owned)
}

/// Whether it lets everyone through already, so that a public path in its place takes no login away.
fn is_open(application: &RemoteApplication) -> bool {
    let is_bypass = |policy: Fields| {
        policy.text("decision") == "bypass"
            && policy.list("include").iter().any(|rule| rule.get("everyone").is_some())
            && policy.list("require").is_empty()
            && policy.list("exclude").is_empty()
    };
    matches!(application.fields.list("policies"), [only] if is_bypass(Fields::of(only)))
}
