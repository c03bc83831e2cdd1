//! Carries out a policy's plan: tokens before the policy that names them, and deletions the other way round.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::api::given;
use flaregate_shared::finding::quoted;
use jiff::Timestamp;

use super::plan::Plan;
use super::token_plan::renewal_time;
use super::{POLICY_SYNCED, PolicyPass, TOKENS_READY, desired, tokens};
use crate::access::quota::{POLICIES, within_quota};
use crate::access::scope::Scope;
use crate::access::withdrawal::{Disruption, withdraw};
use crate::base::Failure;
use crate::cloudflare::{RemoteApplication, RemotePolicy};

const CLAIM: &str = "policy";
/// The applications that are ours wake the policy when they let go of it.
const UNLINK_POLL: Duration = Duration::from_secs(15);
const MOST_NAMED: usize = 5;

/// Returns when the next token is due for renewal.
pub async fn sync(pass: &mut PolicyPass, scope: &Scope, plan: &Plan) -> Result<Option<Timestamp>, Failure> {
    // Before the wait for a withdrawal, which must not let a token expire.
    let mut renewals = Vec::new();
    for token in &plan.tokens {
        let expiry = tokens::provide(pass, scope, token).await.or_else(|failure| tokens_failed(pass, failure))?;
        renewals.extend(expiry.map(|expiry| renewal_time(expiry, token.lifetime)));
    }
    let mut _lock = None;
    if plan.needs_withdrawal() {
        let withdrawn = withdraw(pass, &Disruption::PolicyChange, plan.spares_checked).await;
        _lock = Some(withdrawn.or_else(|failure| pass.record(POLICY_SYNCED, Err(failure)))?);
    }
    for token in plan.tokens.iter().filter(|token| token.rotate) {
        tokens::rotate(pass, scope, token).await.or_else(|failure| tokens_failed(pass, failure))?;
    }
    let written = write_policy(pass, scope, plan).await;
    pass.record(POLICY_SYNCED, written)?;
    delete_tokens(pass, scope, plan).await.or_else(|failure| tokens_failed(pass, failure))?;

    if plan.tokens.is_empty() {
        pass.status.conditions.retain(|condition| condition.type_ != TOKENS_READY.name);
    } else {
        pass.record(TOKENS_READY, plan.tokens.iter().find_map(|token| token.fault.clone()).map_or(Ok(()), Err))?;
    }
    Ok(renewals.into_iter().min())
}

fn tokens_failed<T>(pass: &mut PolicyPass, failure: Failure) -> Result<T, Failure> {
    pass.record(TOKENS_READY, Err(failure))
}

pub async fn remove(pass: &mut PolicyPass, scope: &Scope, plan: &Plan) -> Result<(), Failure> {
    for policy in &plan.surplus_policies {
        let linking = linking(scope, &policy.id).await?;
        pass.status.app_count = i64::try_from(linking.len()).ok();
        if !linking.is_empty() {
            let names: Vec<_> = linking.iter().take(MOST_NAMED).map(|it| quoted(it.fields.text("name"))).collect();
            let message =
                format!("waiting until no Access application links the policy; these do: {}", names.join(", "));
            return Err(Failure::waiting(message, UNLINK_POLL));
        }
    }
    // No application links it any more, or it is another owner's and stays as it is.
    let mut _lock = None;
    if !plan.changes().is_empty() {
        _lock = Some(withdraw(pass, &Disruption::PolicyChange, pass.keeps_serving()).await?);
    }
    delete_policies(pass, scope, plan).await?;
    if let Some(id) = given(&pass.status.policy_id) {
        pass.release(scope, CLAIM, id).await?;
    }
    delete_tokens(pass, scope, plan).await
}

async fn write_policy(pass: &mut PolicyPass, scope: &Scope, plan: &Plan) -> Result<(), Failure> {
    let spec = &pass.object.spec;
    let body = desired::body(spec, &scope.owner.marked(&spec.name), &pass.status.service_token_ids);
    let policy = match &plan.existing {
        Some(policy) => policy.clone(),
        None => {
            let created: Arc<RemotePolicy> =
                within_quota(&scope.account, POLICIES, scope.account.create(&body)).await?;
            scope.account.api.note_policy_session(&body, &created);
            pass.inform("PolicyCreated", &format!("created Access policy {}", created.id)).await;
            created
        }
    };
    if given(&pass.status.policy_id) != Some(&policy.id) {
        if let Some(deleted) = given(&pass.status.policy_id) {
            pass.release(scope, CLAIM, deleted).await?;
        }
        // Saved ahead of the claim, so that the status leads to every claim.
        pass.status.policy_id = Some(policy.id.clone());
        pass.checkpoint().await?;
    }
    pass.hold(scope, CLAIM, &policy.id).await?;
    if plan.update {
        scope.confirm(&*policy, name_of).await?;
        let written = scope.account.replace::<RemotePolicy>(&policy.id, &body).await?;
        scope.account.api.note_policy_session(&body, &written);
        // Applications are listed with their policies spelt out, and the guard judges those copies.
        scope.account.discard::<RemoteApplication>();
        pass.inform("PolicyUpdated", &format!("updated Access policy {} at {}", policy.id, pass.time().0)).await;
    }
    delete_policies(pass, scope, plan).await?;
    pass.status.reusable = policy.fields.get("reusable").as_bool();
    pass.status.app_count = i64::try_from(linking(scope, &policy.id).await?.len()).ok();
    Ok(())
}

async fn delete_policies(pass: &PolicyPass, scope: &Scope, plan: &Plan) -> Result<(), Failure> {
    for policy in &plan.surplus_policies {
        let fresh = scope.confirm(&**policy, name_of).await?;
        if let Some(count) = fresh.fields.get("app_count").as_u64().filter(|count| *count > 0) {
            let message = format!("waiting until no Access application links policy {}; {count} do", policy.id);
            return Err(Failure::waiting(message, UNLINK_POLL));
        }
        pass.destroy::<RemotePolicy>(scope, CLAIM, &policy.id).await?;
        pass.inform("PolicyDeleted", &format!("deleted Access policy {}", policy.id)).await;
    }
    Ok(())
}

async fn delete_tokens(pass: &mut PolicyPass, scope: &Scope, plan: &Plan) -> Result<(), Failure> {
    let recorded = &mut pass.status.service_token_ids;
    let known: BTreeSet<String> = recorded.values().cloned().collect();
    let recovered = plan.surplus_tokens.iter().filter(|token| !known.contains(&token.id));
    recorded.extend(recovered.map(|token| (format!("recovered/{}", token.id), token.id.clone())));
    for token in &plan.surplus_tokens {
        tokens::delete(pass, scope, token).await?;
    }
    for (name, id) in pass.status.service_token_ids.clone() {
        if !plan.tokens.iter().any(|token| token.declared.name == name) {
            pass.release(scope, tokens::CLAIM, &id).await?;
            pass.status.service_token_ids.remove(&name);
        }
    }
    Ok(())
}

/// Counted from the applications, since a listed policy's own count lags our writes to them.
async fn linking(scope: &Scope, policy_id: &str) -> Result<Vec<Arc<RemoteApplication>>, Failure> {
    let mut applications = scope.account.list::<RemoteApplication>().await?;
    applications.retain(|application| application.policy_ids().any(|id| id == policy_id));
    Ok(applications)
}

fn name_of(policy: &RemotePolicy) -> String {
    policy.fields.text("name").to_owned()
}
