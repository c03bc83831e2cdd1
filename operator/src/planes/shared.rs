//! GatewayClassConfig: its credentials, its tunnel, and the plane that the Gateways of its classes share.

use flaregate_shared::api::{GatewayClassConfig, TUNNEL_TOKEN_KEY};
use flaregate_shared::routing::plane::{check_unclaimed, configs_in_use, has_stranded_gateways};
use flaregate_shared::{Finding, Key, Kind};
use k8s_openapi::api::core::v1::Secret;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::provision::{PROGRAMMED, Pods};
use super::remote::{Session, Tunnel, class_credentials};
use super::secrets::{INVALID_PARAMETERS, SecretKey};
use super::site::Site;
use super::{Preview, Reader, objects};
use crate::cluster::EventType;
use crate::control::conditions::{self, Verdict};
use crate::control::{Context, Failure, Next};

const SECRETS_RESOLVED: &str = "SecretsResolved";
pub const VALID: &str = "Valid";
const UNUSED: &str = "Unused";
const TUNNEL_FIELD: &str = "spec.tunnelID";

pub async fn reconcile(context: &Context, key: &Key) -> Result<Next, Failure> {
    let config = context.cache.read().class_config(key).cloned();
    let Some(config) = config.filter(|config| config.metadata.deletion_timestamp.is_none()) else {
        context.metrics.forget(Kind::ClassConfig, key);
        context.planes.connector_tokens.forget_where(|(owner, _)| owner == key);
        return Ok(Next::OnChange);
    };
    let mut verdicts = Vec::new();
    let outcome = sync(Reader { context, owner: (Kind::ClassConfig, key) }, &config, &mut verdicts).await;

    let is_sound = |verdict: &Verdict| verdict.holds || verdict.reason == UNUSED;
    context.metrics.readiness(Kind::ClassConfig, key, outcome.is_ok() && verdicts.iter().all(is_sound));

    let stored = config.status.clone().unwrap_or_default().conditions;
    if let Err(failure) = &outcome {
        // A call that merely did not work proves nothing about a config that was valid, nor about its running pods.
        let is_fault = failure.reason == Some(INVALID_PARAMETERS);
        let was_valid = conditions::is_current(&stored, VALID, config.metadata.generation);
        let open = [(SECRETS_RESOLVED, "SecretsMissing"), (VALID, "Invalid"), (PROGRAMMED, "Invalid")]
            .into_iter()
            .skip(verdicts.len());
        if is_fault || !was_valid || !conditions::is_current(&stored, PROGRAMMED, config.metadata.generation) {
            verdicts.extend(open.map(|(name, reason)| Verdict::fails(name, reason, &failure.message)));
        }
        let reason = failure.reason.unwrap_or("RenderFailed");
        context.events.emit((Kind::ClassConfig, &config.metadata), EventType::Warning, reason, &failure.message).await;
    }
    let mut next = stored.clone();
    verdicts
        .into_iter()
        .for_each(|verdict| conditions::set(&mut next, verdict, config.metadata.generation, context.now()));
    if next != stored {
        context.cluster.share_status(Kind::ClassConfig, &config.metadata, json!({"conditions": next})).await?;
    }
    outcome.map(|()| Next::Resync)
}

/// Adds the verdict of each step that it gets through, in the order of the conditions.
async fn sync(reader: Reader<'_>, config: &GatewayClassConfig, verdicts: &mut Vec<Verdict>) -> Result<(), Failure> {
    let (context, id) = (reader.context, config.spec.tunnel_id.as_str());
    let options = &context.planes.options;
    let (site, in_use, must_go) = {
        let snapshot = context.cache.read();
        let in_use = configs_in_use(&snapshot).any(|(key, _)| key == reader.owner.1);
        // A slip in a class's parametersRef must not stop the pods that serve its Gateways.
        let is_replaced = configs_in_use(&snapshot).any(|(_, other)| other.spec.tunnel_id == id);
        let is_abandoned = !in_use && (is_replaced || !has_stranded_gateways(&snapshot));
        let must_go = is_abandoned || check_unclaimed(id, TUNNEL_FIELD, &snapshot).is_err();
        (Site::shared(&config.metadata, &options.namespace(snapshot.settings())), in_use, must_go)
    };
    if must_go {
        site.dismantle(reader).await?;
    }
    let session = Session::open(reader, &class_credentials(config, context)).await?;
    verdicts.push(Verdict::holds(SECRETS_RESOLVED, "SecretsFound"));

    let account = session.account_of(config).await?;
    let tunnel = (account.as_str(), id);
    if let Some(refusal) = refusal(context, &session, tunnel).await? {
        site.dismantle(reader).await?;
        return Err(Failure::from(refusal).with_reason(INVALID_PARAMETERS));
    }
    let token = confirm(&session, tunnel).await?;
    verdicts.push(Verdict::holds(VALID, VALID));
    if !in_use {
        verdicts.push(Verdict::fails(PROGRAMMED, UNUSED, "no GatewayClass of ours names this config"));
        return Ok(());
    }

    session.point_at_proxy(tunnel).await?;
    let place = SecretKey::new(site.tunnel_token(), TUNNEL_TOKEN_KEY, TUNNEL_FIELD);
    let secret = objects::secret(&site, &place.secret, &place.key, Some(token.expose_secret().as_bytes()));
    site.ensure::<Secret>(reader, &place.secret, secret).await?;
    let pods = Pods {
        replicas: options.shared_plane_replicas,
        autoscaling: None,
        image: None,
        resources: options.shared_plane_resources.as_ref(),
        token: (&place, &token),
    };
    verdicts.push(site.provision(reader, pods).await?);
    Ok(())
}

/// The tunnel that a pass would point at the proxy. This writes nothing.
pub async fn preview(context: &Context, config: &GatewayClassConfig) -> Result<Preview, Failure> {
    let reader = Reader { context, owner: (Kind::ClassConfig, &Key::of(&config.metadata)) };
    let session = Session::open(reader, &class_credentials(config, context)).await?;
    let account = session.account_of(config).await?;
    let tunnel = (account.as_str(), config.spec.tunnel_id.as_str());
    if let Some(refusal) = refusal(context, &session, tunnel).await? {
        return Err(Failure::from(refusal).with_reason(INVALID_PARAMETERS));
    }
    confirm(&session, tunnel).await?;
    session.preview(tunnel).await
}

/// Why the tunnel is a CloudflareTunnel's, if it is.
async fn refusal(context: &Context, session: &Session<'_>, tunnel: Tunnel<'_>) -> Result<Option<Finding>, Failure> {
    let managed = check_unclaimed(tunnel.1, TUNNEL_FIELD, &context.cache.read()).err();
    Ok(managed.or(session.claim_on(tunnel, TUNNEL_FIELD).await?))
}

/// The tunnel's connector token.
async fn confirm(session: &Session<'_>, tunnel @ (account, id): Tunnel<'_>) -> Result<SecretString, Failure> {
    session.connector_token(tunnel, "").await?.ok_or_else(|| {
        let message = format!(
            "{TUNNEL_FIELD}: account {account} has no tunnel {id}. Fix: copy the id from the Cloudflare dashboard"
        );
        Failure::new(message).with_reason(INVALID_PARAMETERS)
    })
}
