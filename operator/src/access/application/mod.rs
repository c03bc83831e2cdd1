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
use flaregate_shared::{Finding, Key, Object, Rule, Snapshot, rules};

pub use self::desired::Desired;
use self::desired::Link;
pub use self::plan::{Plan, Step, domain_of};
use super::owner::SHARED_TAG;
use super::policy::linkable_id;
use super::scope::{AccessKind, Home, Scope, refuse};
use crate::cloudflare::RemoteTag;
use crate::control::{CREDENTIALS_VALID, ConditionType, Context, Failure, Managed, Next, Pass, stored_as};

const GRANT_REQUIRED: &str = "ReferenceGrantRequired";
const GRANTS_VALID: ConditionType =
    ConditionType { name: "ReferenceGrantValid", true_reason: "Resolved", false_reason: GRANT_REQUIRED };
const TARGETS_RESOLVED: ConditionType = ConditionType::new("TargetsResolved", "TargetResolutionFailed");
const POLICIES_RESOLVED: ConditionType = ConditionType::new("PoliciesResolved", "PolicyError");
const SYNCED: ConditionType = ConditionType::new("ApplicationSynced", "ApplicationError");
const POLICIES_LINKED: ConditionType = ConditionType::new("PoliciesLinked", "ApplicationError");

type ApplicationPass<'a> = Pass<'a, CloudflareAccessApplication>;

impl Managed for CloudflareAccessApplication {
    stored_as!(AccessApplication, CloudflareAccessApplicationStatus);

    async fn sync(pass: &mut ApplicationPass<'_>) -> Result<Next, Failure> {
        let synced = sync(pass).await;
        // Policies are linked by the write of the application itself.
        let synced = pass.record(SYNCED, synced);
        pass.record(POLICIES_LINKED, synced)
    }

    async fn clean_up(pass: &mut ApplicationPass<'_>) -> Result<(), Failure> {
        let Some(scope) = reenter(pass).await? else { return Ok(()) };
        let plan = plan_removal(pass, &scope).await?;
        apply::apply(pass, &scope, &plan).await
    }

    fn forget(context: &Context, key: &Key) {
        context.access.schedule.forget(Self::KIND, key);
    }
}

impl AccessKind for CloudflareAccessApplication {
    fn home(status: &Self::Status) -> Home {
        Home {
            owner_id: status.owner_id.clone(),
            account_id: status.account_id.clone(),
            secret: status.credential_secret_ref.clone(),
            keys: status.credential_secret_keys.clone(),
        }
    }

    fn set_home(status: &mut Self::Status, home: Home) {
        (status.owner_id, status.account_id) = (home.owner_id, home.account_id);
        (status.credential_secret_ref, status.credential_secret_keys) = (home.secret, home.keys);
    }
}

async fn sync(pass: &mut ApplicationPass<'_>) -> Result<Next, Failure> {
    // Every condition is set before the first failure ends the pass, so that the status shows all that is wrong.
    let Resolved { grants, targets, credentials, policies, settings } =
        resolve(&pass.object, &pass.context.cache.read());
    let (grants, targets) = (pass.record(GRANTS_VALID, grants), pass.record(TARGETS_RESOLVED, targets));
    let entered = match credentials {
        Ok(credentials) => pass.enter(&credentials).await.map(|scope| (scope, credentials)),
        Err(failure) => Err(failure),
    };
    let entered = pass.record(CREDENTIALS_VALID, entered);
    let links = policies.and_then(|policies| {
        let (scope, _) = entered.as_ref().map_err(Clone::clone)?;
        let link =
            |(policy, precedence): &Linked| Ok((linkable_id(policy, &scope.account.id)?.to_owned(), *precedence));
        policies.iter().map(link).collect::<Result<Vec<Link>, Failure>>()
    });
    let links = pass.record(POLICIES_RESOLVED, links);
    let ((), targets, (scope, credentials), links, ()) = (grants?, targets?, entered?, links?, settings?);

    let plan = plan_sync(pass, &scope, &targets, &links).await?;
    pass.settle(&scope, &credentials).await?;
    apply::apply(pass, &scope, &plan).await?;
    Ok(pass.next(&scope, None))
}

/// The plan that a pass would apply once its policies are Ready, be it a sync or a cleanup. This writes nothing.
pub async fn preview(pass: &ApplicationPass<'_>) -> Result<Plan, Failure> {
    if pass.object.metadata.deletion_timestamp.is_some() {
        return match reenter(pass).await? {
            Some(scope) if !pass.is_orphaning() => plan_removal(pass, &scope).await,
            _ => Ok(Plan::default()),
        };
    }
    let Resolved { grants, targets, credentials, policies, settings } =
        resolve(&pass.object, &pass.context.cache.read());
    let ((), targets, credentials, policies, ()) = (grants?, targets?, credentials?, policies?, settings?);
    let scope = pass.enter(&credentials).await?;
    let link = |(policy, precedence): &Linked| match linkable_id(policy, &scope.account.id) {
        Err(failure) if !failure.is_wait => Err(failure),
        _ => {
            let id = policy.status.as_ref().and_then(|status| given(&status.policy_id)).map(str::to_owned);
            Ok((id.unwrap_or_else(|| format!("(the id of {})", Key::of(&policy.metadata))), *precedence))
        }
    };
    let links: Vec<Link> = policies.iter().map(link).collect::<Result<_, _>>()?;
    plan_sync(pass, &scope, &targets, &links).await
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

async fn reenter<'a>(pass: &ApplicationPass<'a>) -> Result<Option<Scope<'a>>, Failure> {
    let current = application_credentials(&pass.object, &pass.context.cache.read()).ok();
    pass.reenter(current).await
}

async fn plan_sync(
    pass: &ApplicationPass<'_>,
    scope: &Scope<'_>,
    targets: &[Target],
    links: &[Link],
) -> Result<Plan, Failure> {
    let mut plan = plan_for(pass, scope, desired::desired(&pass.object, targets, links, &scope.owner)).await?;
    if plan.writes_applications() {
        // These settings stop only a write. An application that Cloudflare already holds with them goes on serving.
        let findings = rules::check(&Object::AccessApplication(pass.object.clone()), &pass.context.cache.read());
        refuse(&findings, |finding| finding.rule == Rule::RefusedByAccess)?;
        let existing = scope.account.list::<RemoteTag>().await?;
        plan.missing_tags = vec![SHARED_TAG.to_owned(), scope.owner.tag()];
        plan.missing_tags.retain(|name| !existing.iter().any(|tag| tag.name == *name));
    }
    Ok(plan)
}

async fn plan_removal(pass: &ApplicationPass<'_>, scope: &Scope<'_>) -> Result<Plan, Failure> {
    Ok(Plan { stale_tag: Some(scope.owner.tag()), ..plan_for(pass, scope, Vec::new()).await? })
}

async fn plan_for(pass: &ApplicationPass<'_>, scope: &Scope<'_>, desired: Vec<Desired>) -> Result<Plan, Failure> {
    let entries = pass.status.applications.iter().chain(&pass.status.pending_applications);
    let recorded: BTreeSet<String> = entries.filter_map(|entry| given(&entry.id)).map(str::to_owned).collect();
    Ok(plan::plan(desired, &recorded, &scope.owner, &scope.account.list_with(&recorded).await?))
}
