//! From the applications that are wanted and those at Cloudflare to the writes that are needed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::Finding;
use flaregate_shared::dns::Unconfirmed;
use flaregate_shared::finding::quoted;
use flaregate_shared::model::annotations::ADOPT_HOSTNAMES;
use serde_json::json;

use super::desired::{Desired, destinations, view};
use crate::access::comparison::{host_matches, host_of, same_domain};
use crate::access::owner::{Owner, Ownership};
use crate::base::Failure;
use crate::cloudflare::{Fields, RemoteApplication};
use crate::control::{Action, Change, Summary};

pub const HOSTNAME_UNCONFIRMED: &str = "HostnameUnconfirmed";
/// A confirmation brings its own pass, unless it comes before the status says that one is awaited.
const CONFIRMATION_POLL: Duration = Duration::from_secs(3);

type Remote = Arc<RemoteApplication>;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Keep(Remote),
    Create,
    Update(Remote),
    /// An application that is not ours has the domain, or would lose its say over it.
    Refuse(Failure),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// Tags that must exist before an application can have them.
    pub missing_tags: Vec<String>,
    pub steps: Vec<(Desired, Step)>,
    /// Ours, at domains that are no longer wanted. They go only after every step has succeeded.
    pub stale: Vec<Remote>,
    /// Ids in the status that lead to nothing of ours any more.
    pub lost: Vec<String>,
    /// The owner's tag, when the object is being deleted.
    pub stale_tag: Option<String>,
    /// Routes whose rules check the JWT serve on while applications are updated.
    pub spares_checked: bool,
    /// Why some targets do not resolve. What the status has for them stays.
    pub unresolved: Vec<Finding>,
    /// Why some hostnames are left alone.
    pub excluded: Vec<Finding>,
    /// The request for a takeover that this carries out.
    pub succession: Option<String>,
    /// What the pass fails with, once the rest is done.
    pub deferred: Option<Failure>,
}

/// `recorded` are the ids in the status, and `remote` all the account's applications. Tags are left to the caller.
pub fn plan(desired: Vec<Desired>, recorded: &BTreeSet<String>, owner: &Owner, remote: &[Remote]) -> Plan {
    let was_ours = |it: &Remote| recorded.contains(&it.id) || it.fields.texts("tags").any(|tag| tag == owner.old_tag);
    let is_ours = |it: &&Remote| match owner.of_application(it) {
        Ownership::Ours => true,
        Ownership::Unmarked => owner.may_adopt && was_ours(it),
        Ownership::Inherited | Ownership::Foreign => false,
    };
    let ours: Vec<&Remote> = remote.iter().filter(is_ours).collect();
    let is_inherited = |it: &&Remote| owner.of_application(it) == Ownership::Inherited;
    let inherited: Vec<&Remote> = remote.iter().filter(is_inherited).collect();

    let step_for = |wanted: &Desired| {
        let (domain, body) = (same_domain(&wanted.domain), Fields::of(&wanted.body));
        let at_domain = ours.iter().chain(&inherited).filter(|it| domain_of(it) == domain);
        if let Some(&own) = at_domain.min_by_key(|it| !recorded.contains(&it.id)) {
            return if view(&own.fields) == view(&body) { Step::Keep(own.clone()) } else { Step::Update(own.clone()) };
        }
        let covers = |it: &&Remote| destinations(&it.fields).iter().any(|to| same_domain(to.text("uri")) == domain);
        // The longer path decides at Cloudflare, so a bypass below another application would lift that one's login.
        let lies_above =
            |to: &Fields| domain.starts_with(&format!("{}/", same_domain(to.text("uri")).trim_end_matches(['*', '/'])));
        let mut others = remote.iter().filter(|it| wanted.is_public && !is_ours(it) && !is_inherited(it));
        if let Some(other) = others.find(|it| destinations(&it.fields).iter().any(lies_above)) {
            return Step::Refuse(Failure::new(format!(
                "the public path {domain} would open part of {}. Fix: remove one of the two",
                named(other)
            )));
        }
        let Some(other) = remote.iter().filter(|it| !is_ours(it)).find(covers) else {
            return check_wildcards(wanted, remote).map_or_else(Step::Refuse, |()| Step::Create);
        };
        let name = other.fields.text("name");
        if domain_of(other) == domain && (was_ours(other) || name == body.text("name")) {
            let consent = owner.may_take_application(other);
            return consent.map_or_else(Step::Refuse, |()| Step::Update(other.clone()));
        }
        Step::Refuse(Failure::new(format!(
            "{} already has {domain}, and is not this object's. Fix: delete one of the two",
            named(other)
        )))
    };
    let steps: Vec<(Desired, Step)> = desired.into_iter().map(|wanted| (wanted.clone(), step_for(&wanted))).collect();

    let is_kept = |id: &String| steps.iter().filter_map(|(_, step)| step.existing()).any(|kept| kept.id == *id);
    let is_refused = steps.iter().any(|(_, step)| matches!(step, Step::Refuse(_)));
    Plan {
        stale: ours.iter().filter(|it| !is_refused && !is_kept(&it.id)).map(|it| (*it).clone()).collect(),
        lost: recorded.iter().filter(|id| !ours.iter().any(|it| it.id == **id)).cloned().collect(),
        steps,
        ..Plan::default()
    }
}

/// An exact hostname outranks a wildcard, so a route could replace or lift the login of a site that is served elsewhere.
fn check_wildcards(wanted: &Desired, remote: &[Remote]) -> Result<(), Failure> {
    let Some(Unconfirmed { dns, is_imminent }) = &wanted.unconfirmed else { return Ok(()) };
    let host = wanted.domain.split('/').next().unwrap_or_default();
    let is_wider = |pattern: String| pattern != host && host_matches(&pattern, host);
    let mut wider = remote.iter().filter(|it| destinations(&it.fields).iter().filter_map(host_of).any(is_wider));
    let Some(other) = wider.next() else { return Ok(()) };
    let failure = if *is_imminent {
        Failure::waiting(format!("waiting for CloudflareDNS {dns} to find {host} free"), CONFIRMATION_POLL)
    } else {
        Failure::new(format!(
            "{} would outrank {}, and CloudflareDNS {dns} has not found {host} free. Fix: correct what the route's \
             conditions report, or have that object's owner list the name in {}",
            wanted.domain,
            named(other),
            ADOPT_HOSTNAMES.key
        ))
    };
    Err(failure.with_reason(HOSTNAME_UNCONFIRMED))
}

/// How a message refers to an application.
pub fn named(application: &RemoteApplication) -> String {
    format!("the Access application {} ({})", quoted(application.fields.text("name")), application.id)
}

pub fn domain_of(application: &RemoteApplication) -> String {
    same_domain(application.fields.text("domain"))
}

impl Step {
    pub fn existing(&self) -> Option<&Remote> {
        match self {
            Self::Keep(remote) | Self::Update(remote) => Some(remote),
            Self::Create | Self::Refuse(_) => None,
        }
    }
}

impl Plan {
    pub fn writes_applications(&self) -> bool {
        self.steps.iter().any(|(_, step)| matches!(step, Step::Create | Step::Update(_)))
    }

    /// Why some of the targets cannot be protected.
    pub fn refusals(&self) -> impl Iterator<Item = &Failure> {
        self.steps.iter().filter_map(|(_, step)| if let Step::Refuse(why) = step { Some(why) } else { None })
    }

    /// The writes, in the order in which they are made.
    pub fn changes(&self) -> Vec<Change> {
        let tag = |action, name: &String| {
            let side = |wanted: Action| (action == wanted).then(|| json!({"name": name}));
            Change::new(action, "tag", name, None).between(side(Action::Delete), side(Action::Create))
        };
        let application = |action, before: Option<&Remote>, after: Option<&Desired>| {
            let name = after.map(|it| it.domain.clone()).or(before.map(|it| domain_of(it))).unwrap_or_default();
            let is_spared = self.spares_checked && (action == Action::Update || name.contains('/'));
            let change = Change::new(action, "application", &name, before.map(|it| it.id.as_str()));
            Change { needs_withdrawal: before.is_some() && !is_spared, ..change }
                .between(before.map(|it| view(&it.fields)), after.map(|it| view(&Fields::of(&it.body))))
        };
        let creations = self.steps.iter().filter(|(_, step)| *step == Step::Create);
        let updates = self.steps.iter().filter(|(_, step)| matches!(step, Step::Update(_)));
        (self.missing_tags.iter().map(|name| tag(Action::Create, name)))
            .chain(creations.map(|(wanted, _)| application(Action::Create, None, Some(wanted))))
            .chain(updates.map(|(wanted, step)| application(Action::Update, step.existing(), Some(wanted))))
            .chain(self.stale.iter().map(|stale| application(Action::Delete, Some(stale), None)))
            .chain(self.stale_tag.iter().map(|name| tag(Action::Delete, name)))
            .collect()
    }
}

impl From<Plan> for Summary {
    fn from(plan: Plan) -> Self {
        let left_alone = plan.unresolved.iter().chain(&plan.excluded).map(ToString::to_string);
        Self::new(plan.changes(), plan.refusals().map(|refusal| refusal.message.clone()).chain(left_alone))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::access::owner::tests::owner;
    use crate::base::testing::seeded;

    fn body(domain: &str, tag: &str, name: &str) -> Value {
        json!({"type": "self_hosted", "name": name, "domain": domain, "tags": [tag]})
    }

    fn wanted(domain: &str) -> Desired {
        let target = serde_json::from_value(json!({"kind": "HTTPRoute", "name": "web"})).unwrap();
        let body = body(domain, &owner().tag(), "app");
        Desired { domain: domain.to_owned(), target, body, namespaces: Vec::new(), is_public: false, unconfirmed: None }
    }

    fn stored(id: &str, body: &Value) -> Remote {
        Arc::new(RemoteApplication { id: id.to_owned(), fields: Fields::of(body) })
    }

    /// At most one application for each domain, with any kind of tag.
    fn accounts() -> impl Strategy<Value = Vec<Remote>> {
        let tag = prop::sample::select(vec![owner().tag(), owner().old_tag, "cfgate:other".into(), "theirs".into()]);
        prop::collection::btree_map("[a-d]", (tag, "app|other"), 0..4).prop_map(|all| {
            all.iter().map(|(domain, (tag, name))| stored(&format!("id-{domain}"), &body(domain, tag, name))).collect()
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_plan_touches_nothing_foreign_and_leaves_nothing_to_do(
            remote in accounts(),
            domains in prop::collection::btree_set("[a-d]", 0..4),
            recorded in prop::collection::btree_set("id-[a-d]", 0..3),
            may_adopt: bool,
        ) {
            let (owner, desired) = (Owner { may_adopt, ..owner() }, domains.iter().map(|it| wanted(it)).collect::<Vec<_>>());
            let first = plan(desired.clone(), &recorded, &owner, &remote);
            let touched: Vec<String> = first.changes().into_iter().filter_map(|change| change.id).collect();
            for application in remote.iter().filter(|it| touched.contains(&it.id)) {
                let ownership = owner.of_application(application);
                prop_assert!(ownership == Ownership::Ours || (ownership == Ownership::Unmarked && may_adopt));
            }
            prop_assert!(first.refusals().next().is_none() || first.stale.is_empty());

            let mut after: Vec<Remote> = remote.iter().filter(|it| !touched.contains(&it.id)).cloned().collect();
            let written = first.steps.iter().filter(|(_, step)| matches!(step, Step::Create | Step::Update(_)));
            after.extend(written.map(|(wanted, _)| stored(&format!("id-{}", wanted.domain), &wanted.body)));
            prop_assert_eq!(plan(desired, &recorded, &owner, &after).changes(), vec![]);
        }
    }

    #[test]
    fn an_application_with_the_old_tag_is_retagged_only_with_consent() {
        let remote = [stored("1", &body("a", &owner().old_tag, "old"))];
        let step =
            |may_adopt| plan(vec![wanted("a")], &BTreeSet::new(), &Owner { may_adopt, ..owner() }, &remote).steps;
        assert!(matches!(&step(false)[0].1, Step::Refuse(why) if why.message.contains("adopt-existing")));
        assert_eq!(step(true)[0].1, Step::Update(remote[0].clone()));
    }
}
