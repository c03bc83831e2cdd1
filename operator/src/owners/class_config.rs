//! GatewayClassConfig: its credentials, its tunnel, and the plane that the Gateways of its classes share.

use std::sync::Arc;

use flaregate_shared::Object;
use flaregate_shared::api::{ACCOUNT_ID_KEY, GatewayClassConfig, given};
use flaregate_shared::routing::plane::{check_unmanaged, configs_in_use, has_stranded_gateways};
use futures::future::BoxFuture;
use serde_json::json;

use super::Owners;
use super::existing::{PlaneRequest, Refusal, connect, require_free};
use crate::base::Failure;
use crate::cloudflare::TunnelApi;
use crate::connectors::Proxy;
use crate::control::conditions::{self, PROGRAMMED, Verdict};
use crate::control::pause::{self, PAUSED, is_paused};
use crate::control::secrets::{INVALID_PARAMETERS, token_at};
use crate::control::{Controller, Next, Pass, Summary};
use crate::plane::{Layout, VALID};

const SECRETS_RESOLVED: &str = "SecretsResolved";
const UNUSED: &str = "Unused";
const TUNNEL_FIELD: &str = "spec.tunnelID";

pub struct ClassConfigs(pub Arc<Owners>);

impl Controller for ClassConfigs {
    fn reconcile(&self, pass: Pass) -> BoxFuture<'_, Result<Next, Failure>> {
        Box::pin(async move {
            match &pass.subject {
                Some(Object::ClassConfig(config)) if config.metadata.deletion_timestamp.is_none() => {
                    reconcile(&self.0, &pass, config).await
                }
                _ => {
                    self.0.forget(&pass);
                    pass.context.metrics.forget(pass.kind, &pass.key);
                    Ok(Next::OnChange)
                }
            }
        })
    }

    fn summarize(&self, pass: Pass) -> BoxFuture<'_, Result<Summary, Failure>> {
        Box::pin(async move { self.0.summarize(&pass).await })
    }
}

async fn reconcile(owners: &Owners, pass: &Pass, config: &GatewayClassConfig) -> Result<Next, Failure> {
    let (context, generation, mut verdicts) = (&pass.context, config.metadata.generation, Vec::new());
    let outcome = sync(owners, pass, config, &mut verdicts).await;
    let is_sound = |verdict: &Verdict| verdict.holds || verdict.reason == UNUSED;
    context.metrics.readiness(pass.kind, &pass.key, outcome.is_ok() && verdicts.iter().all(is_sound));

    let stored = config.status.clone().unwrap_or_default().conditions;
    if let Err(failure) = &outcome {
        // A call that merely did not work proves nothing about a config that was valid, nor about its running pods.
        let was_serving = [VALID, PROGRAMMED].iter().all(|name| conditions::is_current(&stored, name, generation));
        if failure.reason == Some(INVALID_PARAMETERS) || !was_serving {
            let all = [(SECRETS_RESOLVED, "SecretsMissing"), (VALID, "Invalid"), (PROGRAMMED, "Invalid")];
            let open = all.into_iter().skip(verdicts.len());
            verdicts.extend(open.map(|(name, reason)| Verdict::fails(name, reason, &failure.message)));
        }
        pass.warn(failure.reason.unwrap_or("RenderFailed"), &failure.message).await;
    }
    let mut next = stored.clone();
    context.metrics.paused(pass.kind, &pass.key, is_paused(&config.metadata));
    if is_paused(&config.metadata) {
        verdicts.push(pause::verdict(&config.metadata));
    } else {
        next.retain(|condition| condition.type_ != PAUSED);
    }
    verdicts.into_iter().for_each(|verdict| conditions::set(&mut next, verdict, generation, context.now()));
    if let Ok(Some(uptake)) = outcome.clone() {
        conditions::set_while_false(&mut next, uptake, generation, context.now());
    }
    if next != stored {
        context.cluster.share_status(pass.kind, &config.metadata, json!({"conditions": next})).await?;
    }
    outcome.map(|_| Next::Resync)
}

/// Adds the verdict of each step that it gets through, in the order of the conditions, and returns the connectors'.
async fn sync(
    owners: &Owners,
    pass: &Pass,
    config: &GatewayClassConfig,
    verdicts: &mut Vec<Verdict>,
) -> Result<Option<Verdict>, Failure> {
    let (id, in_use, layout) = (config.spec.tunnel_id.as_str(), is_in_use(pass), layout(owners, pass, config));
    let must_go = {
        let snapshot = pass.context.cache.read();
        // A slip in a class's parametersRef must not stop the pods that serve its Gateways.
        let is_replaced = configs_in_use(&snapshot).any(|(_, other)| other.spec.tunnel_id == id);
        let is_abandoned = !in_use && (is_replaced || !has_stranded_gateways(&snapshot));
        is_abandoned || check_unmanaged(id, TUNNEL_FIELD, &snapshot).is_err()
    };
    if must_go {
        owners.evict(pass, &layout).await?;
    }
    let (programmed, uptake) = match request(owners, pass, config, verdicts).await {
        Ok(request) if in_use => owners.serve(pass, request).await?,
        Ok(_) => (Verdict::fails(PROGRAMMED, UNUSED, "no GatewayClass of ours names this config"), None),
        Err(Refusal { failure, evicts: true, .. }) => return owners.evict(pass, &layout).await.and(Err(failure)),
        Err(Refusal { failure, .. }) => return Err(failure),
    };
    verdicts.push(programmed);
    Ok(uptake)
}

pub async fn request(
    owners: &Owners,
    pass: &Pass,
    config: &GatewayClassConfig,
    verdicts: &mut Vec<Verdict>,
) -> Result<PlaneRequest, Refusal> {
    let (api, secret) = connect(pass, &owners.class_credentials(pass, config)).await?;
    verdicts.push(Verdict::holds(SECRETS_RESOLVED, "SecretsFound"));

    let account = match given(&config.spec.account_id).or_else(|| token_at(&secret, ACCOUNT_ID_KEY)) {
        Some(id) => id.to_ascii_lowercase(),
        None => api.only_account().await.map_err(Failure::from)?,
    };
    let tunnel = TunnelApi { api, account, id: config.spec.tunnel_id.clone() };
    let managed = check_unmanaged(&tunnel.id, TUNNEL_FIELD, &pass.context.cache.read()).err();
    require_free(pass, &tunnel, managed, TUNNEL_FIELD).await?;
    let issued = owners.issued(pass, &tunnel, "").await?;
    let token = issued.token.clone().ok_or_else(|| {
        let (TunnelApi { account, id, .. }, fix) = (&tunnel, "copy the id from the Cloudflare dashboard");
        Failure::new(format!("{TUNNEL_FIELD}: account {account} has no tunnel {id}. Fix: {fix}"))
            .with_reason(INVALID_PARAMETERS)
    })?;
    verdicts.push(Verdict::holds(VALID, VALID));

    let proxy = Proxy { image: None, resources: owners.options.shared_plane_resources.clone() };
    let pods = owners.usual_pods(layout(owners, pass, config), owners.options.shared_plane_replicas, proxy);
    Ok(PlaneRequest {
        tunnel,
        token,
        pods,
        warnings: Vec::from_iter(issued.warning()),
        is_paused: is_paused(&config.metadata),
    })
}

pub fn is_in_use(pass: &Pass) -> bool {
    configs_in_use(&pass.context.cache.read()).any(|(key, _)| *key == pass.key)
}

fn layout(owners: &Owners, pass: &Pass, config: &GatewayClassConfig) -> Layout {
    Layout::shared(&config.metadata, &owners.options.namespace(pass.context.cache.read().settings()))
}
