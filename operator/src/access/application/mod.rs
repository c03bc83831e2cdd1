//! CloudflareAccessApplication: a self-hosted application for each hostname and path of its targets.
//!
//! While a target, a grant or a policy does not resolve, nothing is removed, so the protection that exists stays. A
//! target that does not resolve keeps no other from getting its login, unless `--access-changes` is `withdraw`.

mod ancestors;
mod apply;
pub(super) mod desired;
mod plan;
mod succession;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::access::{Resolution, application_credentials, policy_references, resolve_targets};
use flaregate_shared::api::{
    CloudflareAccessApplication, CloudflareAccessApplicationStatus, CloudflareAccessPolicy, given,
};
use flaregate_shared::credentials::Credentials;
use flaregate_shared::model::login::is_generated;
use flaregate_shared::{Finding, Kind, Object, Rule, Snapshot, rules};

use self::desired::{Desired, Link};
use self::plan::Plan;
pub use self::plan::{HOSTNAME_UNCONFIRMED, domain_of, named};
use super::Memory;
use super::owner::SHARED_TAG;
use super::policy::{linkable_id, spec_weakness};
use super::scope::{Scope, Scoped, refuse};
use crate::base::Failure;
use crate::cloudflare::RemoteTag;
use crate::control::{CREDENTIALS_VALID, ConditionType, Managed, ManagedPass, Next, Pass, stored_as};

const GRANT_REQUIRED: &str = "ReferenceGrantRequired";
const GRANTS_VALID: ConditionType =
    ConditionType { name: "ReferenceGrantValid", true_reason: "Resolved", false_reason: GRANT_REQUIRED };
const TARGETS_RESOLVED: ConditionType = ConditionType::new("TargetsResolved", "TargetResolutionFailed");
pub(super) const POLICIES_RESOLVED: ConditionType = ConditionType::new("PoliciesResolved", "PolicyError");
pub(super) const SYNCED: ConditionType = ConditionType::new("ApplicationSynced", "ApplicationError");
const POLICIES_LINKED: ConditionType = ConditionType::new("PoliciesLinked", "ApplicationError");
/// Without periodic passes. The change that cures a target brings its own.
const IDLE_RETRY: Duration = Duration::from_secs(3600);

type ApplicationPass = ManagedPass<CloudflareAccessApplication>;

impl Managed for CloudflareAccessApplication {
    stored_as!(AccessApplication, CloudflareAccessApplicationStatus);

    type Memory = Memory;
    type Plan = Scoped<Plan>;
    type Removal = Scoped<Plan>;

    async fn plan(pass: &mut ApplicationPass) -> Result<Scoped<Plan>, Failure> {
        plan_sync(pass).await.or_else(|failure| conclude(pass, Err(failure)))
    }

    async fn apply(pass: &mut ApplicationPass, Scoped(scope, plan): Scoped<Plan>) -> Result<Next, Failure> {
        let applied = apply::apply(pass, &scope, &plan).await;
        conclude(pass, applied)?;
        for finding in &plan.excluded {
            pass.warn("HostnameNotAdmitted", &finding.to_string()).await;
        }
        let next = pass.next(&scope, None);
        let retry_after = Some(if let Next::Within(delay) = next { delay } else { IDLE_RETRY });
        plan.deferred.map_or(Ok(next), |failure| Err(Failure { retry_after, ..failure }))
    }

    async fn plan_removal(pass: &ApplicationPass) -> Result<Option<Scoped<Plan>>, Failure> {
        let Some(scope) = reenter(pass).await? else { return Ok(None) };
        let plan = Plan { stale_tag: Some(scope.owner.tag()), ..plan_for(pass, &scope, Vec::new()).await? };
        Ok(Some(Scoped(scope, plan)))
    }

    async fn remove(pass: &mut ApplicationPass, Scoped(scope, plan): Scoped<Plan>) -> Result<(), Failure> {
        apply::apply(pass, &scope, &plan).await
    }

    fn forget(memory: &Memory, pass: &Pass) {
        memory.schedule.forget(pass);
    }
}

/// Policies are linked by the write of the application itself.
fn conclude<T>(pass: &mut ApplicationPass, outcome: Result<T, Failure>) -> Result<T, Failure> {
    let outcome = pass.record(SYNCED, outcome).inspect_err(|failure| ancestors::report_failure(pass, failure));
    pass.record(POLICIES_LINKED, outcome)
}

async fn plan_sync(pass: &mut ApplicationPass) -> Result<Scoped<Plan>, Failure> {
    // Every condition is set before the first failure ends the pass, so that the status shows all that is wrong.
    let Resolved { grants, resolution, credentials, policies, settings } =
        resolve(&pass.object, &pass.context.cache.read());
    let Resolution { targets, faults, excluded } = &resolution;
    let unmet = if faults.is_empty() && targets.is_empty() { excluded } else { faults };
    let resolved = if unmet.is_empty() { Ok(()) } else { Err(target_failure(unmet.clone())) };
    let deferred = pass.record(GRANTS_VALID, grants).and(pass.record(TARGETS_RESOLVED, resolved)).err();
    // With nothing left to protect there may be no tunnel to inherit from, and what was made must still go.
    let is_emptied = faults.is_empty() && targets.is_empty() && pass.object.held().next().is_some();
    let scope = match credentials {
        Ok(credentials) => pass.enter(credentials).await,
        Err(failure) if is_emptied => reenter(pass).await.and_then(|scope| scope.ok_or(failure)),
        Err(failure) => Err(failure),
    };
    let scope = pass.record(CREDENTIALS_VALID, scope);
    let is_weak = policies.iter().flatten().any(|(policy, _)| spec_weakness(&policy.spec).is_some());
    let succession = succession::request(pass, policies.iter().flatten().map(|(policy, _)| &**policy));
    pass.status.adopted_from.take_if(|done| Some(&*done) != succession.as_ref());
    let links = policies.and_then(|policies| {
        let scope = scope.as_ref().map_err(Clone::clone)?;
        let link =
            |(policy, precedence): &Linked| Ok((linkable_id(policy, &scope.account.id)?.to_owned(), *precedence));
        policies.iter().map(link).collect::<Result<Vec<Link>, Failure>>()
    });
    let links = pass.record(POLICIES_RESOLVED, links);
    let is_local = |fault: &Finding| {
        matches!(fault.rule, Rule::MissingObject | Rule::MissingGrant | Rule::EmptyTarget | Rule::AccessPathMatch)
    };
    let may_go_on = is_emptied || (pass.keeps_serving() && !targets.is_empty() && faults.iter().all(is_local));
    if let Some(failure) = deferred.clone().filter(|_| !may_go_on || scope.is_err() || links.is_err()) {
        return Err(failure);
    }
    let (mut scope, links, ()) = (scope?, links?, settings?);
    // The token is the tunnel's, and is lent only for what the route's annotation can ask.
    scope.owner.may_adopt &= !is_generated(&pass.object);

    let desired = desired::desired(&pass.object, &resolution, &links, &scope.owner, &pass.context.cache.read());
    let lets_preflights_pass =
        pass.object.spec.application.as_ref().is_some_and(|it| it.options_preflight_bypass == Some(true));
    let spares_checked = pass.keeps_serving() && !is_weak && !lets_preflights_pass;
    if succession.is_some() {
        scope.owner.predecessor = succession::predecessor(pass, &scope, &desired).await?;
    }
    let mut plan = Plan { spares_checked, succession, deferred, ..plan_for(pass, &scope, desired).await? };
    plan.stale.retain(|_| resolution.faults.is_empty());
    (plan.unresolved, plan.excluded) = (resolution.faults, resolution.excluded);
    if plan.writes_applications() {
        // These settings stop only a write. An application that Cloudflare already holds with them goes on serving.
        let findings = rules::check(&Object::AccessApplication(pass.object.clone()), &pass.context.cache.read());
        refuse(&findings, |finding| finding.rule == Rule::RefusedByAccess)?;
        let existing = scope.account.list::<RemoteTag>().await?;
        plan.missing_tags = vec![SHARED_TAG.to_owned(), scope.owner.tag()];
        plan.missing_tags.retain(|name| !existing.iter().any(|tag| tag.name == *name));
    }
    Ok(Scoped(scope, plan))
}

/// A policy with its precedence.
type Linked = (Arc<CloudflareAccessPolicy>, i32);

/// What the cluster alone says about an object.
struct Resolved {
    grants: Result<(), Failure>,
    resolution: Resolution,
    credentials: Result<Credentials, Failure>,
    policies: Result<Vec<Linked>, Failure>,
    settings: Result<(), Failure>,
}

fn resolve(object: &Arc<CloudflareAccessApplication>, snapshot: &Snapshot) -> Resolved {
    let findings = rules::check(&Object::AccessApplication(object.clone()), snapshot);
    let refusals_in = |field: &str| {
        refuse(&findings, |finding| finding.refuses() && finding.grant.is_none() && finding.field.starts_with(field))
    };
    let wrong_type = refusals_in("spec.application.type").map_err(|it| it.with_reason("UnsupportedApplicationType"));
    Resolved {
        grants: refuse(&findings, |finding| finding.grant.is_some()),
        resolution: resolve_targets(object, None, snapshot),
        credentials: application_credentials(object, snapshot).map_err(Failure::from),
        policies: refusals_in("spec.policyRefs").and_then(|()| {
            linked_policies(object, snapshot)
                .map_err(|fault| Failure { reason: fault.grant.is_some().then_some(GRANT_REQUIRED), ..fault.into() })
        }),
        settings: wrong_type.and_then(|()| refusals_in("spec.application.")),
    }
}

fn target_failure(faults: Vec<Finding>) -> Failure {
    let reason = faults.iter().find_map(|fault| match fault.rule {
        Rule::MissingObject => Some("TargetNotFound"),
        Rule::AccessPathMatch => Some("UnsupportedPathMatch"),
        Rule::HostnameNotAdmitted => Some("HostnameNotAdmitted"),
        _ => None,
    });
    Failure { reason, ..faults.into() }
}

/// A generated application never had a grant to the Secret in its status, and its route and tunnel may be gone. It
/// cleans up with that Secret all the same, or else with those of its policies.
async fn reenter(pass: &ApplicationPass) -> Result<Option<Scope>, Failure> {
    let mut current = Vec::new();
    {
        let snapshot = pass.context.cache.read();
        current.extend(application_credentials(&pass.object, &snapshot).ok());
        if is_generated(&pass.object) {
            current.extend(pass.subject.iter().flat_map(Credentials::named_by));
            current.extend(policy_references(&pass.object).iter().filter_map(|(policy, _)| {
                let found = snapshot.policy(&policy.target)?;
                Some(Credentials::of_ref((Kind::AccessPolicy, &policy.target), &found.spec.cloudflare_ref))
            }));
        }
    }
    pass.reenter(current).await
}

/// The policies that an object names and may use.
fn linked_policies(object: &CloudflareAccessApplication, snapshot: &Snapshot) -> Result<Vec<Linked>, Finding> {
    let linked = policy_references(object).into_iter().map(|(reference, precedence)| {
        reference.authorize(snapshot)?;
        Ok((snapshot.policy(&reference.target).ok_or_else(|| reference.not_found())?.clone(), precedence))
    });
    linked.collect()
}

async fn plan_for(pass: &ApplicationPass, scope: &Scope, desired: Vec<Desired>) -> Result<Plan, Failure> {
    let entries = pass.status.applications.iter().chain(&pass.status.pending_applications);
    let recorded: BTreeSet<String> = entries.filter_map(|entry| given(&entry.id)).map(str::to_owned).collect();
    Ok(plan::plan(desired, &recorded, &scope.owner, &scope.account.list_with(&recorded).await?))
}
