//! Carries out an application's plan: new protection is in place before old protection goes.

use std::collections::BTreeSet;

use flaregate_shared::Kind;
use flaregate_shared::access::MOST_TARGETS;
use flaregate_shared::api::{ObservedApplication, given};
use serde_json::{Value, json};

use super::desired::Desired;
use super::plan::{Plan, Step, domain_of};
use super::{ApplicationPass, ancestors};
use crate::access::quota::{APPLICATIONS, QUOTA_EXCEEDED, within_quota};
use crate::access::scope::Scope;
use crate::access::withdrawal::{Disruption, withdraw};
use crate::base::Failure;
use crate::cloudflare::{RemoteApplication, RemoteTag};

const CLAIM: &str = "application";

pub async fn apply(pass: &mut ApplicationPass, scope: &Scope, plan: &Plan) -> Result<(), Failure> {
    pass.settle(scope).await?;
    for id in &plan.lost {
        pass.release(scope, CLAIM, id).await?;
    }
    for tag in &plan.missing_tags {
        create_tag(scope, tag).await?;
    }
    // One target that cannot be protected does not keep the others from it.
    let mut failures: Vec<Failure> = plan.refusals().cloned().collect();
    let mut done = Vec::new();
    for (wanted, step) in &plan.steps {
        let outcome = match step {
            Step::Keep(remote) => record(pass, scope, plan, wanted, remote).await,
            Step::Create if failures.iter().any(|failure| failure.reason == Some(QUOTA_EXCEEDED)) => continue,
            Step::Create => create(pass, scope, plan, wanted).await,
            Step::Update(_) | Step::Refuse(_) => continue,
        };
        match outcome {
            Ok(entry) => done.push(entry),
            Err(failure) => failures.push(failure.during(&wanted.domain)),
        }
    }
    done.extend(update(pass, scope, plan).await?);
    if let Some(first) = failures.into_iter().next() {
        return Err(first);
    }
    delete_stale(pass, scope, plan).await?;
    if let Some(tag) = &plan.stale_tag {
        scope.account.delete::<RemoteTag>(tag).await?;
    }
    complete(pass, plan, done);
    Ok(())
}

async fn create_tag(scope: &Scope, name: &str) -> Result<(), Failure> {
    match scope.account.create::<RemoteTag>(&json!({"name": name})).await {
        // Every pass wants the shared tag, and another may have been first.
        Err(error) if error.status().is_some() && matches!(scope.account.get::<RemoteTag>(name).await, Ok(Some(_))) => {
            Ok(())
        }
        created => Ok(created.map(drop)?),
    }
}

async fn create(
    pass: &mut ApplicationPass,
    scope: &Scope,
    plan: &Plan,
    wanted: &Desired,
) -> Result<ObservedApplication, Failure> {
    let created =
        within_quota(&scope.account, APPLICATIONS, scope.account.create::<RemoteApplication>(&wanted.body)).await?;
    let entry = record(pass, scope, plan, wanted, &created).await?;
    pass.inform("ApplicationCreated", &format!("created Access application {} for {}", created.id, wanted.domain))
        .await;
    Ok(entry)
}

/// Saves an application as pending unless the status has it, and then claims it, so the status leads to every claim.
async fn record(
    pass: &mut ApplicationPass,
    scope: &Scope,
    plan: &Plan,
    wanted: &Desired,
    remote: &RemoteApplication,
) -> Result<ObservedApplication, Failure> {
    let earlier = pass.object.held().find(|it| given(&it.domain) == Some(&wanted.domain) && !it.namespaces.is_empty());
    let entry = ObservedApplication {
        namespaces: earlier.map_or(&wanted.namespaces, |earlier| &earlier.namespaces).clone(),
        id: Some(remote.id.clone()),
        aud: Some(remote.fields.text("aud").to_owned()),
        domain: Some(wanted.domain.clone()),
        target_ref: Some(wanted.target.clone()),
    };
    let status = &mut pass.status;
    if !status.applications.iter().chain(&status.pending_applications).any(|known| known.id == entry.id) {
        // Entries for other domains would overflow the list. Their applications are found again by their tag.
        let is_wanted =
            |known: &ObservedApplication| plan.steps.iter().any(|(it, _)| given(&known.domain) == Some(&it.domain));
        status.pending_applications.retain(|known| known.domain != entry.domain && is_wanted(known));
        status.pending_applications.push(entry.clone());
        pass.checkpoint().await?;
    }
    pass.hold(scope, CLAIM, &remote.id).await?;
    Ok(entry)
}

async fn update(pass: &mut ApplicationPass, scope: &Scope, plan: &Plan) -> Result<Vec<ObservedApplication>, Failure> {
    let updates = plan.steps.iter().filter_map(|(wanted, step)| match step {
        Step::Update(remote) => Some((wanted, remote)),
        _ => None,
    });
    let domains: BTreeSet<String> = updates.clone().map(|(_, remote)| domain_of(remote)).collect();
    let mut done = Vec::new();
    if domains.is_empty() {
        return Ok(done);
    }
    let _lock = withdraw(pass, &Disruption::Change(domains), plan.spares_checked).await?;
    for (wanted, remote) in updates {
        scope.confirm(&**remote, identity).await?;
        done.push(record(pass, scope, plan, wanted, remote).await?);
        let written = scope.account.replace::<RemoteApplication>(&remote.id, &wanted.body).await;
        written.map_err(|error| Failure::from(error).during(&wanted.domain))?;
        wake_policies(pass, remote);
        let note = format!("updated Access application {} for {} at {}", remote.id, wanted.domain, pass.time().0);
        pass.inform("ApplicationUpdated", &note).await;
    }
    Ok(done)
}

async fn delete_stale(pass: &mut ApplicationPass, scope: &Scope, plan: &Plan) -> Result<(), Failure> {
    if plan.stale.is_empty() {
        return Ok(());
    }
    // A twin takes no protection away, and a route that checks the JWT would not be withdrawn for it.
    let is_twin =
        |domain: &String| plan.spares_checked && plan.steps.iter().any(|(wanted, _)| wanted.domain == *domain);
    let domains = plan.stale.iter().map(|it| domain_of(it)).filter(|domain| !is_twin(domain));
    let _lock = withdraw(pass, &Disruption::Removal(domains.collect()), false).await?;
    for stale in &plan.stale {
        scope.confirm(&**stale, identity).await?;
        pass.destroy::<RemoteApplication>(scope, CLAIM, &stale.id).await?;
        wake_policies(pass, stale);
        let note = format!("deleted Access application {} for {}", stale.id, domain_of(stale));
        pass.inform("ApplicationDeleted", &note).await;
    }
    Ok(())
}

/// Whose an application is, and which routes had to be withdrawn for it.
fn identity(application: &RemoteApplication) -> (Value, String) {
    (application.fields.get("tags").clone(), domain_of(application))
}

/// The policies that an application has linked until now may be waiting for it to let go.
fn wake_policies(pass: &ApplicationPass, before: &RemoteApplication) {
    let snapshot = pass.context.cache.read();
    let linked = snapshot.policies().filter(|(_, policy)| {
        let id = policy.status.as_ref().and_then(|status| given(&status.policy_id));
        before.policy_ids().any(|linked| Some(linked) == id)
    });
    linked.for_each(|(key, _)| pass.context.controllers.wake(Kind::AccessPolicy, key));
}

fn complete(pass: &mut ApplicationPass, plan: &Plan, mut applications: Vec<ObservedApplication>) {
    ancestors::report(pass, &applications, &plan.unresolved);
    let is_kept = |earlier: &&ObservedApplication| {
        let is_lost = earlier.id.as_ref().is_none_or(|id| plan.lost.contains(id));
        !plan.unresolved.is_empty() && !is_lost && applications.iter().all(|entry| entry.domain != earlier.domain)
    };
    let status = &mut pass.status;
    let kept: Vec<_> =
        status.applications.iter().chain(&status.pending_applications).filter(is_kept).cloned().collect();
    // What does not fit is found again by its tag.
    applications.extend(kept.into_iter().take(MOST_TARGETS.saturating_sub(applications.len())));
    applications.sort_by(|a, b| a.domain.cmp(&b.domain));
    status.adopted_from = plan.succession.clone();
    status.attached_targets = i32::try_from(applications.len()).ok();
    (status.applications, status.pending_applications) = (applications, Vec::new());
}
