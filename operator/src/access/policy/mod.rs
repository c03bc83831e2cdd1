//! CloudflareAccessPolicy: one reusable policy, and the service tokens that it declares.

mod apply;
pub(super) mod desired;
mod plan;
mod token_plan;
mod tokens;

use std::collections::BTreeMap;

use flaregate_shared::api::{CloudflareAccessPolicy, CloudflareAccessPolicyStatus, given};
use flaregate_shared::credentials::Credentials;
use flaregate_shared::{Key, Kind, Object, rules};

use self::plan::Observed;
pub use self::plan::Plan;
pub use self::token_plan::TokenPlan;
use super::scope::{AccessKind, Home, Scope, refuse};
use crate::control::conditions::{READY, is_current};
use crate::control::{CREDENTIALS_VALID, ConditionType, Context, Failure, Managed, Next, Pass, stored_as};

const POLICY_SYNCED: ConditionType = ConditionType::new("PolicySynced", "PolicyError");
const TOKENS_READY: ConditionType = ConditionType::new("ServiceTokensReady", "ServiceTokenError");

type PolicyPass<'a> = Pass<'a, CloudflareAccessPolicy>;

impl Managed for CloudflareAccessPolicy {
    stored_as!(AccessPolicy, CloudflareAccessPolicyStatus);

    async fn sync(pass: &mut PolicyPass<'_>) -> Result<Next, Failure> {
        let credentials = credentials(pass);
        let scope = pass.enter(&credentials).await;
        let scope = pass.record(CREDENTIALS_VALID, scope)?;
        let plan = plan_sync(pass, &scope).await.or_else(|failure| {
            let is_about_tokens = failure.reason == Some(TOKENS_READY.false_reason);
            pass.record(if is_about_tokens { TOKENS_READY } else { POLICY_SYNCED }, Err(failure))
        })?;
        pass.settle(&scope, &credentials).await?;
        let renewal = apply::sync(pass, &scope, &plan).await?;
        Ok(pass.next(&scope, renewal.map(|due| due.duration_since(pass.context.now()).unsigned_abs())))
    }

    async fn clean_up(pass: &mut PolicyPass<'_>) -> Result<(), Failure> {
        let Some(scope) = pass.reenter(Some(credentials(pass))).await? else { return Ok(()) };
        let plan = plan_removal(pass, &scope).await?;
        apply::remove(pass, &scope, &plan).await
    }

    fn forget(context: &Context, key: &Key) {
        context.access.schedule.forget(Self::KIND, key);
    }
}

impl AccessKind for CloudflareAccessPolicy {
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

/// The plan that a pass would now apply, be it a sync or a cleanup. This writes nothing.
pub async fn preview(pass: &PolicyPass<'_>) -> Result<Plan, Failure> {
    if pass.object.metadata.deletion_timestamp.is_none() {
        return plan_sync(pass, &pass.enter(&credentials(pass)).await?).await;
    }
    match pass.reenter(Some(credentials(pass))).await? {
        Some(scope) if !pass.is_orphaning() => plan_removal(pass, &scope).await,
        _ => Ok(Plan::default()),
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

fn credentials(pass: &PolicyPass<'_>) -> Credentials {
    Credentials::of_ref((Kind::AccessPolicy, &pass.key), &pass.object.spec.cloudflare_ref)
}

async fn plan_sync(pass: &PolicyPass<'_>, scope: &Scope<'_>) -> Result<Plan, Failure> {
    // A rule that does not parse must stop everything: left out of `exclude` or `require`, it would admit more people.
    let refusals = rules::refusals(&Object::AccessPolicy(pass.object.clone()), &pass.context.cache.read());
    refuse(&refusals, |finding| finding.field.starts_with("spec."))?;

    let spec = &pass.object.spec;
    let mut observed = observe(pass, scope, !spec.service_tokens.is_empty()).await?;
    for declared in &spec.service_tokens {
        observed.secrets.insert(declared.name.clone(), tokens::observe(pass, declared).await?);
    }
    plan::plan(spec, &pass.status, &scope.owner, &observed)
}

async fn plan_removal(pass: &PolicyPass<'_>, scope: &Scope<'_>) -> Result<Plan, Failure> {
    Ok(plan::removal(&pass.status, &scope.owner, &observe(pass, scope, false).await?))
}

async fn observe(pass: &PolicyPass<'_>, scope: &Scope<'_>, wants_tokens: bool) -> Result<Observed, Failure> {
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
