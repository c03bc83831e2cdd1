//! CloudflareAccessApplication: a self-hosted application for each hostname and path of its targets.
//!
//! While a target, a grant or a policy does not resolve, nothing is written, so the protection that exists stays.

mod apply;
pub(super) mod desired;
mod plan;

use std::collections::BTreeSet;
use std::sync::Arc;

use flaregate_shared::access::{Target, application_credentials, policy_references, targets};
use flaregate_shared::api::{
    CloudflareAccessApplication, CloudflareAccessApplicationStatus, CloudflareAccessPolicy, given,
};
use flaregate_shared::credentials::Credentials;
use flaregate_shared::{Finding, Object, Rule, Snapshot, rules};

use self::desired::{Desired, Link};
use self::plan::Plan;
pub use self::plan::domain_of;
use super::Memory;
use super::owner::SHARED_TAG;
use super::policy::linkable_id;
use super::scope::{Scope, Scoped, refuse};
use crate::base::Failure;
use crate::cloudflare::RemoteTag;
use crate::control::{CREDENTIALS_VALID, ConditionType, Managed, ManagedPass, Next, Pass, stored_as};

const GRANT_REQUIRED: &str = "ReferenceGrantRequired";
const GRANTS_VALID: ConditionType =
    ConditionType { name: "ReferenceGrantValid", true_reason: "Resolved", false_reason: GRANT_REQUIRED };
const TARGETS_RESOLVED: ConditionType = ConditionType::new("TargetsResolved", "TargetResolutionFailed");
const POLICIES_RESOLVED: ConditionType = ConditionType::new("PoliciesResolved", "PolicyError");
const SYNCED: ConditionType = ConditionType::new("ApplicationSynced", "ApplicationError");
const POLICIES_LINKED: ConditionType = ConditionType::new("PoliciesLinked", "ApplicationError");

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
        conclude(pass, applied).map(|()| pass.next(&scope, None))
    }

    async fn plan_removal(pass: &ApplicationPass) -> Result<Option<Scoped<Plan>>, Failure> {
        let current = application_credentials(&pass.object, &pass.context.cache.read()).ok();
        let Some(scope) = pass.reenter(current).await? else { return Ok(None) };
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
    let outcome = pass.record(SYNCED, outcome);
    pass.record(POLICIES_LINKED, outcome)
}

async fn plan_sync(pass: &mut ApplicationPass) -> Result<Scoped<Plan>, Failure> {
    // Every condition is set before the first failure ends the pass, so that the status shows all that is wrong.
    let Resolved { grants, targets, credentials, policies, settings } =
        resolve(&pass.object, &pass.context.cache.read());
    let (grants, targets) = (pass.record(GRANTS_VALID, grants), pass.record(TARGETS_RESOLVED, targets));
    let scope = async { pass.enter(credentials?).await }.await;
    let scope = pass.record(CREDENTIALS_VALID, scope);
    let links = policies.and_then(|policies| {
        let scope = scope.as_ref().map_err(Clone::clone)?;
        let link =
            |(policy, precedence): &Linked| Ok((linkable_id(policy, &scope.account.id)?.to_owned(), *precedence));
        policies.iter().map(link).collect::<Result<Vec<Link>, Failure>>()
    });
    let links = pass.record(POLICIES_RESOLVED, links);
    let ((), targets, scope, links, ()) = (grants?, targets?, scope?, links?, settings?);

    let mut plan = plan_for(pass, &scope, desired::desired(&pass.object, &targets, &links, &scope.owner)).await?;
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
pub(super) type Linked = (Arc<CloudflareAccessPolicy>, i32);

/// What the cluster alone says about an object.
struct Resolved {
    grants: Result<(), Failure>,
    targets: Result<Vec<Target>, Failure>,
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
        targets: targets(object, snapshot).map_err(|faults| {
            let reason = faults.iter().find_map(|fault| match fault.rule {
                Rule::MissingObject => Some("TargetNotFound"),
                Rule::AccessPathMatch => Some("UnsupportedPathMatch"),
                _ => None,
            });
            Failure { reason, ..faults.into() }
        }),
        credentials: application_credentials(object, snapshot).map_err(Failure::from),
        policies: refusals_in("spec.policyRefs").and_then(|()| {
            linked_policies(object, snapshot)
                .map_err(|fault| Failure { reason: fault.grant.is_some().then_some(GRANT_REQUIRED), ..fault.into() })
        }),
        settings: wrong_type.and_then(|()| refusals_in("spec.application.")),
    }
}

/// The policies that an object names and may use.
pub(super) fn linked_policies(
    object: &CloudflareAccessApplication,
    snapshot: &Snapshot,
) -> Result<Vec<Linked>, Finding> {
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
