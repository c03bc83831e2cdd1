//! Writes service tokens and their Secrets.
//!
//! Cloudflare shows a secret once. So the Secret is annotated before the call and the write that stores the answer
//! removes the annotation: one that is still there means that the secret was lost, and the token is rotated.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flaregate_shared::api::ServiceToken;
use flaregate_shared::finding::quoted;
use flaregate_shared::{Key, Kind};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use secrecy::ExposeSecret;
use serde_json::json;

use super::PolicyPass;
use super::token_plan::{Stored, TokenPlan};
use crate::access::quota::{SERVICE_TOKENS, within_quota};
use crate::access::scope::Scope;
use crate::base::Failure;
use crate::cloudflare::{IssuedToken, RemoteToken};
use crate::cluster::Verb;
use crate::control::{owned, secrets};

pub const CLAIM: &str = "token";
const CLIENT_ID: &str = "CF_ACCESS_CLIENT_ID";
const CLIENT_SECRET: &str = "CF_ACCESS_CLIENT_SECRET";
const ROTATION_PENDING: &str = "cfgate.io/service-token-rotation-pending";

fn secret_key(pass: &PolicyPass, declared: &ServiceToken) -> Key {
    pass.key.resolve(None, &declared.secret_ref.name)
}

pub async fn observe(pass: &PolicyPass, declared: &ServiceToken) -> Result<Stored, Failure> {
    let Some(secret) = pass.read::<Secret>(&secret_key(pass, declared)).await? else { return Ok(Stored::default()) };
    let value = |key: &str| secrets::value(&secret, key).filter(|value| !value.is_empty());
    let is_pending = secret.metadata.annotations.as_ref().is_some_and(|all| all.contains_key(ROTATION_PENDING));
    let is_whole = !is_pending && value(CLIENT_SECRET).is_some();
    let is_copy = pass.predecessor().is_some() && secret.owner_references().is_empty();
    let is_ours = is_copy || pass.controls(&secret);
    Ok(Stored {
        client_id: value(CLIENT_ID).filter(|_| is_whole && is_ours).map(|id| String::from_utf8_lossy(id).into()),
        obstacle: require_writable(pass, &secret).err(),
        is_copy,
    })
}

fn require_writable(pass: &PolicyPass, secret: &Secret) -> Result<(), Failure> {
    pass.require_control(Some(secret))?;
    if secret.immutable == Some(true) {
        let key = Key::of(&secret.metadata);
        return Err(Failure::new(format!("Secret {key} is immutable and needs a new secret. Fix: delete it")));
    }
    Ok(())
}

/// Creates or renews a token, neither of which disturbs a route. Returns when it expires.
pub async fn provide(pass: &mut PolicyPass, scope: &Scope, plan: &TokenPlan) -> Result<Option<Timestamp>, Failure> {
    let name = &plan.declared.name;
    let Some(token) = &plan.existing else { return create(pass, scope, plan).await };
    record(pass, scope, name, &token.id).await?;
    pass.hold(scope, CLAIM, &token.id).await?;
    if plan.takes_secret {
        take_secret(pass, &plan.declared).await?;
    }
    if !plan.renew {
        return Ok(token.expires_at);
    }
    scope.confirm(&**token, identity).await?;
    scope.account.replace::<RemoteToken>(&token.id, &plan.body).await?;
    let expiry = read_back(scope, &token.id).await?.expires_at;
    if expiry.is_some_and(|expiry| super::token_plan::renewal_time(expiry, plan.lifetime) <= pass.context.now()) {
        return Err(Failure::new(format!("Cloudflare did not extend service token {}", quoted(name))));
    }
    pass.inform("ServiceTokenRenewed", &format!("renewed service token {}", quoted(name))).await;
    Ok(expiry)
}

async fn take_secret(pass: &PolicyPass, declared: &ServiceToken) -> Result<(), Failure> {
    let key = secret_key(pass, declared);
    let Some(copy) = pass.read::<Secret>(&key).await?.filter(|it| it.owner_references().is_empty()) else {
        return Ok(());
    };
    let owners = [owned::owner_reference(Kind::AccessPolicy, &pass.object.metadata)];
    let patch = json!({"metadata": {"resourceVersion": copy.metadata.resource_version, "ownerReferences": owners}});
    Ok(pass.context.cluster.typed::<Secret>(&key, Verb::Merge(patch)).await.map(drop)?)
}

async fn create(pass: &mut PolicyPass, scope: &Scope, plan: &TokenPlan) -> Result<Option<Timestamp>, Failure> {
    let (name, account) = (&plan.declared.name, &scope.account);
    // An entry without an id makes later passes look for the token, even if the spec has dropped it by then.
    record(pass, scope, name, "").await?;
    let secret = announce(pass, &plan.declared).await?;
    let creation = account.write(account.api.create_service_token(&account.id, &plan.body));
    let issued = within_quota(account, SERVICE_TOKENS, creation).await?;
    account.discard::<RemoteToken>();
    store(pass, &secret, &issued).await?;
    record(pass, scope, name, &issued.id).await?;
    pass.hold(scope, CLAIM, &issued.id).await?;
    pass.inform("ServiceTokenCreated", &format!("created service token {} ({})", quoted(name), issued.id)).await;
    Ok(read_back(scope, &issued.id).await?.expires_at)
}

/// Gives a token a new secret. The routes that rely on it must have been withdrawn.
pub async fn rotate(pass: &PolicyPass, scope: &Scope, plan: &TokenPlan) -> Result<(), Failure> {
    let (Some(token), account) = (&plan.existing, &scope.account) else { return Ok(()) };
    // A renewal has just read it, and may have renamed it.
    if !plan.renew {
        scope.confirm(&**token, identity).await?;
    }
    let secret = announce(pass, &plan.declared).await?;
    let overlap_ends = pass.time().0.checked_add(plan.overlap).ok().filter(|_| !plan.overlap.is_zero());
    let issued = account.write(account.api.rotate_service_token(&account.id, &token.id, overlap_ends)).await?;
    store(pass, &secret, &issued).await?;
    let note = format!("rotated service token {} at {}", quoted(&plan.declared.name), pass.time().0);
    pass.inform("ServiceTokenRotated", &note).await;
    Ok(())
}

pub async fn delete(pass: &PolicyPass, scope: &Scope, token: &RemoteToken) -> Result<(), Failure> {
    scope.confirm(token, identity).await?;
    pass.destroy::<RemoteToken>(scope, CLAIM, &token.id).await?;
    pass.inform("ServiceTokenDeleted", &format!("deleted service token {}", token.id)).await;
    Ok(())
}

fn identity(token: &RemoteToken) -> (String, Option<bool>) {
    (token.name.clone(), token.enabled)
}

async fn read_back(scope: &Scope, id: &str) -> Result<Arc<RemoteToken>, Failure> {
    scope.account.get(id).await?.ok_or_else(|| Failure::new(format!("service token {id} has just been deleted")))
}

/// Saves a token's id ahead of its claim, so that the status leads to every claim.
async fn record(pass: &mut PolicyPass, scope: &Scope, name: &str, id: &str) -> Result<(), Failure> {
    match pass.status.service_token_ids.get(name) {
        Some(recorded) if recorded == id => return Ok(()),
        Some(replaced) if !replaced.is_empty() => pass.release(scope, CLAIM, replaced).await?,
        _ => {}
    }
    pass.status.service_token_ids.insert(name.to_owned(), id.to_owned());
    pass.checkpoint().await
}

/// Notes on the Secret that a secret is about to be issued. This also proves that the Secret can be written.
async fn announce(pass: &PolicyPass, declared: &ServiceToken) -> Result<Secret, Failure> {
    let (key, annotations) = (secret_key(pass, declared), json!({ROTATION_PENDING: "true"}));
    let write = match pass.read::<Secret>(&key).await? {
        Some(secret) => {
            require_writable(pass, &secret)?;
            let version = &secret.metadata.resource_version;
            Verb::Merge(json!({"metadata": {"resourceVersion": version, "annotations": annotations}}))
        }
        None => Verb::Create(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "Opaque",
            "metadata": {
                "name": key.name,
                "namespace": key.namespace,
                "annotations": annotations,
                "ownerReferences": [owned::owner_reference(Kind::AccessPolicy, &pass.object.metadata)],
            },
        })),
    };
    Ok(pass.context.cluster.typed(&key, write).await?)
}

async fn store(pass: &PolicyPass, secret: &Secret, issued: &IssuedToken) -> Result<(), Failure> {
    let (plain, key) = (issued.client_secret.expose_secret(), Key::of(&secret.metadata));
    let encoded = STANDARD.encode(plain);
    // Tied to the UID and not the version: an edited label must not cost the secret, but another's Secret must not get it.
    let patch = json!({
        "metadata": {"uid": secret.metadata.uid, "annotations": {ROTATION_PENDING: null}},
        "data": {CLIENT_ID: STANDARD.encode(&issued.client_id), CLIENT_SECRET: encoded},
    });
    pass.context.cluster.typed::<Secret>(&key, Verb::Merge(patch)).await.map(drop).map_err(|error| {
        // An admission webhook may quote what it refuses.
        Failure::new(error.to_string().replace(plain, "[secret]").replace(&encoded, "[secret]"))
    })
}
