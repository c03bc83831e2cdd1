//! CloudflareAccessPolicy: one reusable policy, and the service tokens that it declares.

mod apply;
mod desired;
mod plan;
mod token_plan;
mod tokens;

use std::collections::BTreeMap;

use flaregate_shared::api::{CloudflareAccessPolicy, CloudflareAccessPolicyStatus, given};
use flaregate_shared::credentials::Credentials;
use flaregate_shared::{Key, Kind, Object, rules};

pub use self::desired::{spec_weakness, weakness};
use self::plan::{Observed, Plan};
use super::Memory;
use super::scope::{Scope, Scoped, refuse};
use crate::base::Failure;
use crate::control::conditions::{READY, Verdict, is_current};
use crate::control::{CREDENTIALS_VALID, ConditionType, Managed, ManagedPass, Next, Pass, stored_as};

const POLICY_SYNCED: ConditionType = ConditionType::new("PolicySynced", "PolicyError");
const TOKENS_READY: ConditionType = ConditionType::new("ServiceTokensReady", "ServiceTokenError");

type PolicyPass = ManagedPass<CloudflareAccessPolicy>;

impl Managed for CloudflareAccessPolicy {
    stored_as!(AccessPolicy, CloudflareAccessPolicyStatus);

    type Memory = Memory;
    type Plan = Scoped<Plan>;
    type Removal = Scoped<Plan>;

    async fn plan(pass: &mut PolicyPass) -> Result<Scoped<Plan>, Failure> {
        let scope = pass.enter(credentials(pass)).await;
        let mut scope = pass.record(CREDENTIALS_VALID, scope)?;
        // A request that stayed in force once it is carried out would have two clusters take turns for ever.
        pass.status.adopted_from.take_if(|done| Some(&*done) != scope.owner.predecessor.as_ref());
        scope.owner.predecessor.take_if(|_| pass.status.adopted_from.is_some());
        let plan = plan_sync(pass, &scope).await.or_else(|failure| {
            let is_about_tokens = failure.reason == Some(TOKENS_READY.false_reason);
            pass.record(if is_about_tokens { TOKENS_READY } else { POLICY_SYNCED }, Err(failure))
        })?;
        Ok(Scoped(scope, plan))
    }

    async fn apply(pass: &mut PolicyPass, Scoped(scope, plan): Scoped<Plan>) -> Result<Next, Failure> {
        pass.settle(&scope).await?;
        let renewal = apply::sync(pass, &scope, &plan).await?;
        pass.status.adopted_from = pass.predecessor();
        Ok(pass.next(&scope, renewal.map(|due| due.duration_since(pass.context.now()).unsigned_abs())))
    }

    fn project(pass: &mut PolicyPass, Scoped(scope, plan): &Scoped<Plan>) {
        let id = plan.existing.as_ref().map_or_else(|| format!("(the id of {})", pass.key), |policy| policy.id.clone());
        (pass.status.policy_id, pass.status.account_id) = (Some(id), Some(scope.account.id.clone()));
        pass.set(Verdict::holds(READY, Self::READY_REASON));
    }

    async fn plan_removal(pass: &PolicyPass) -> Result<Option<Scoped<Plan>>, Failure> {
        let Some(scope) = pass.reenter(vec![credentials(pass)]).await? else { return Ok(None) };
        let plan = plan::removal(&pass.status, &scope.owner, &observe(pass, &scope, false).await?);
        Ok(Some(Scoped(scope, plan)))
    }

    async fn remove(pass: &mut PolicyPass, Scoped(scope, plan): Scoped<Plan>) -> Result<(), Failure> {
        apply::remove(pass, &scope, &plan).await
    }

    fn forget(memory: &Memory, pass: &Pass) {
        memory.schedule.forget(pass);
    }
}

/// Cloudflare's id for a policy that an application in `account` may link and a route may rely on.
pub(super) fn linkable_id<'a>(policy: &'a CloudflareAccessPolicy, account: &str) -> Result<&'a str, Failure> {
    let subject = format!("CloudflareAccessPolicy {}", Key::of(&policy.metadata));
    if policy.metadata.deletion_timestamp.is_some() {
        return Err(Failure::new(format!("{subject} is being deleted")));
    }
    let status = policy.status.as_ref();
    if let Some(other) = status.and_then(|it| given(&it.account_id)).filter(|id| !id.eq_ignore_ascii_case(account)) {
        let message = format!("{subject} is in account {other}, not {account}. Fix: link a policy of the same account");
        return Err(Failure::new(message).with_reason("AccountMismatch"));
    }
    let ready = status.filter(|status| is_current(&status.conditions, READY, policy.metadata.generation));
    let id = ready.and_then(|status| given(&status.policy_id));
    id.ok_or_else(|| Failure::waiting(format!("{subject} is not Ready"), std::time::Duration::from_secs(30)))
}

fn credentials(pass: &PolicyPass) -> Credentials {
    Credentials::of_ref((Kind::AccessPolicy, &pass.key), &pass.object.spec.cloudflare_ref)
}

async fn plan_sync(pass: &PolicyPass, scope: &Scope) -> Result<Plan, Failure> {
    // A rule that does not parse must stop everything: left out of `exclude` or `require`, it would admit more people.
    let refusals = rules::refusals(&Object::AccessPolicy(pass.object.clone()), &pass.context.cache.read());
    refuse(&refusals, |finding| finding.field.starts_with("spec."))?;

    let spec = &pass.object.spec;
    let mut observed = observe(pass, scope, !spec.service_tokens.is_empty()).await?;
    for declared in &spec.service_tokens {
        observed.secrets.insert(declared.name.clone(), tokens::observe(pass, declared).await?);
    }
    let spares_checked = pass.keeps_serving() && spec_weakness(spec).is_none();
    Ok(Plan { spares_checked, ..plan::plan(spec, &pass.status, &scope.owner, &observed)? })
}

async fn observe(pass: &PolicyPass, scope: &Scope, wants_tokens: bool) -> Result<Observed, Failure> {
    let (status, account) = (&pass.status, &scope.account);
    let policies = account.list_with(&given(&status.policy_id).map(str::to_owned).into_iter().collect()).await?;
    // Tokens take a permission of their own, which a policy without any must not need.
    let tokens = if wants_tokens || !status.service_token_ids.is_empty() {
        let recorded = status.service_token_ids.values().filter(|id| !id.is_empty()).cloned().collect();
        account
            .list_with(&recorded)
            .await
            .map_err(|error| Failure::from(error).with_reason(TOKENS_READY.false_reason))?
    } else {
        Vec::new()
    };
    let default_session = account.api.default_policy_session();
    Ok(Observed { policies, tokens, secrets: BTreeMap::new(), default_session, now: pass.context.now() })
}
