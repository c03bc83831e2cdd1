//! Checks at start-up that the cluster serves the APIs that we watch, and says what to install if it does not.

use std::time::Duration;

use anyhow::{Context as _, bail};
use flaregate_shared::model::kind::{CFGATE_GROUP, GATEWAY_GROUP, TUNNEL_GATEWAY_GROUP};
use flaregate_shared::{ApiGroup, Kind, Settings};
use kube::Client;
use tokio::time::{sleep, timeout};
use tracing::warn;

const ATTEMPTS: u32 = 5;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub async fn check_apis(client: &Client, settings: &Settings) -> anyhow::Result<()> {
    match missing_kinds(client, GATEWAY_GROUP, "v1").await?.as_slice() {
        [] => {}
        missing @ [.., "ReferenceGrant"] if !missing.contains(&"Gateway") && !missing.contains(&"HTTPRoute") => bail!(
            "the cluster does not serve ReferenceGrant at {GATEWAY_GROUP}/v1, so its Gateway API is older than 1.5. \
             Install the CRDs of Gateway API 1.5 or newer, then restart"
        ),
        missing => bail!(
            "Gateway API is not installed: the cluster does not serve {} at {GATEWAY_GROUP}/v1. \
             Install the CRDs of Gateway API 1.5 or newer, then restart",
            missing.join(", ")
        ),
    }
    for (api, group) in [(ApiGroup::Cfgate, CFGATE_GROUP), (ApiGroup::TunnelGateway, TUNNEL_GATEWAY_GROUP)] {
        let missing = if settings.enables(api) { missing_kinds(client, group, "v1alpha1").await? } else { Vec::new() };
        if !missing.is_empty() {
            bail!(
                "the CRDs of {} are not installed. Install the chart with installCRDs=true, apply crds/, or set \
                 disabledApiGroup={group} (--disable-api-group={group})",
                missing.join(", ")
            );
        }
    }
    Ok(())
}

/// Only a 404 means that an API is absent. Any other failure is retried, and then reported as what it is.
async fn missing_kinds(client: &Client, group: &str, version: &str) -> anyhow::Result<Vec<&'static str>> {
    let api = format!("{group}/{version}");
    let mut attempt = 1;
    let served = loop {
        let error: anyhow::Error = match timeout(REQUEST_TIMEOUT, client.list_api_group_resources(&api)).await {
            Ok(Ok(list)) => break list.resources,
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => break Vec::new(),
            Ok(Err(error)) => error.into(),
            Err(elapsed) => elapsed.into(),
        };
        if attempt == ATTEMPTS {
            return Err(error).context(format!("cannot ask the API server whether it serves {api}"));
        }
        warn!(%error, api, "discovery failed; retrying");
        attempt += 1;
        sleep(RETRY_DELAY).await;
    };
    let wanted = Kind::WATCHED.into_iter().filter(|kind| kind.group() == group && !kind.is_optional()).map(Kind::name);
    Ok(wanted.filter(|name| !served.iter().any(|resource| resource.kind == *name)).collect())
}
