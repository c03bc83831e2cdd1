//! What the cluster serves, and what to install if that is too little.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client};
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::retry::status_of;
use crate::model::kind::GATEWAY_GROUP;
use crate::{Kind, Settings};

const ATTEMPTS: u32 = 5;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// The manifest of the release that we recommend.
pub const GATEWAY_API: &str =
    "https://github.com/kubernetes-sigs/gateway-api/releases/download/v1.6.1/standard-install.yaml";
/// A cluster that serves it gives each pod a user id, and refuses pods that choose their own.
const OPENSHIFT_GROUP: &str = "security.openshift.io";

/// Fails, saying what to install, unless the cluster serves every kind that we cannot do without.
pub async fn require_apis(client: &Client, settings: &Settings) -> anyhow::Result<()> {
    let mut missing = Vec::new();
    for kind in settings.kinds().into_iter().filter(|kind| kind.crd_name().is_some() && !kind.is_optional()) {
        if patiently(|| served_version(client, kind)).await?.is_none() {
            missing.push(kind);
        }
    }
    let of_group = |group: &str| {
        Vec::from_iter(missing.iter().filter(|kind| kind.group() == group).map(|kind| kind.name())).join(", ")
    };
    let upstream = of_group(GATEWAY_GROUP);
    ensure!(
        upstream.is_empty(),
        "Gateway API is not installed: the cluster does not serve {upstream}. Install version 1.2 or later, for \
         instance with: kubectl apply --server-side -f {GATEWAY_API} (on Kubernetes 1.30, take v1.4.1)"
    );
    let Some(group) = missing.first().map(|kind| kind.group()) else { return Ok(()) };
    anyhow::bail!(
        "the CRDs of {} are not installed. Install the chart with installCRDs=true, apply crds/, or set \
         disabledApiGroup={group} (--disable-api-group={group})",
        of_group(group)
    )
}

pub async fn assigns_user_ids(client: &Client) -> anyhow::Result<bool> {
    let groups = patiently(|| client.list_api_groups()).await?.groups;
    Ok(groups.iter().any(|group| group.name == OPENSHIFT_GROUP))
}

async fn patiently<T, F: Future<Output = kube::Result<T>>>(ask: impl Fn() -> F) -> anyhow::Result<T> {
    let attempt = || async { anyhow::Ok(timeout(REQUEST_TIMEOUT, ask()).await??) };
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Ok(answer) => return Ok(answer),
            Err(error) => warn!(%error, "discovery failed; retrying"),
        }
        sleep(RETRY_DELAY).await;
    }
    attempt().await.context("cannot ask the API server what it serves")
}

/// The best version of the kind that we can read. Asking for a group that is absent would put a warning into the log.
pub(super) async fn served_version(client: &Client, kind: Kind) -> kube::Result<Option<&'static str>> {
    let groups = client.list_api_groups().await?.groups;
    let offered = || groups.iter().filter(|group| group.name == kind.group()).flat_map(|group| &group.versions);
    for version in kind.versions() {
        let Some(api) = offered().find(|offer| offer.version == version) else { continue };
        let resources = client.list_api_group_resources(&api.group_version).await?.resources;
        if resources.iter().any(|resource| resource.kind == kind.name()) {
            return Ok(Some(version));
        }
    }
    // An API server that has just started may not list the kind yet, and its objects must not count as gone.
    let Some(name) = kind.crd_name() else { return Ok(None) };
    match Api::<CustomResourceDefinition>::all(client.clone()).get(&name).await {
        Ok(crd) => Ok(declared_version(&crd, kind)),
        Err(error) if matches!(status_of(&error), Some(403 | 404)) => Ok(None),
        Err(error) => Err(error),
    }
}

fn declared_version(crd: &CustomResourceDefinition, kind: Kind) -> Option<&'static str> {
    let mut conditions = crd.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let is_established = conditions.any(|it| it.type_ == "Established" && it.status == "True");
    let is_served = |name: &&str| crd.spec.versions.iter().any(|version| version.served && version.name == *name);
    kind.versions().find(is_served).filter(|_| is_established)
}

/// Whether the kind's CRD has been deleted. A read that keeps failing says no, so that it holds no withdrawal up.
pub(super) async fn is_uninstalled(client: &Client, kind: Kind) -> bool {
    let Some(name) = kind.crd_name() else { return false };
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    let look = || async {
        match definitions.get_metadata_opt(&name).await {
            Ok(found) => Ok(found.is_none_or(|it| it.metadata.deletion_timestamp.is_some())),
            Err(error) if status_of(&error) == Some(403) => Ok(false),
            Err(error) => Err(error),
        }
    };
    patiently(look).await.unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_established_crd_declares_the_best_version_that_it_serves() {
        let declared = |established: &str, served: [bool; 2]| {
            let versions = json!([
                {"name": "v1alpha2", "served": served[0], "storage": true},
                {"name": "v1", "served": served[1], "storage": false},
            ]);
            let status = json!({"conditions": [{"type": "Established", "status": established}]});
            let crd = serde_json::from_value(json!({"spec": {"versions": versions}, "status": status})).unwrap();
            declared_version(&crd, Kind::TcpRoute)
        };
        assert_eq!(declared("True", [true, true]), Some("v1"));
        assert_eq!(declared("True", [true, false]), Some("v1alpha2"));
        assert_eq!(declared("True", [false, false]), None);
        assert_eq!(declared("False", [true, true]), None);
    }
}
