//! An etcd data folder with the CRDs already in it, built once and copied for each cluster.
//!
//! That spares each test the API server's bootstrap, the checking of large schemas, and the two seconds by which it
//! delays every create while a CRD is new.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gateway_api::apis::standard::backendtlspolicies::BackendTlsPolicy;
use gateway_api::apis::standard::gatewayclasses::GatewayClass;
use gateway_api::apis::standard::gateways::Gateway;
use gateway_api::apis::standard::grpcroutes::GrpcRoute;
use gateway_api::apis::standard::httproutes::HttpRoute;
use gateway_api::apis::standard::listenersets::ListenerSet;
use gateway_api::apis::standard::referencegrants::ReferenceGrant;
use kube::{CustomResourceExt, ResourceExt};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::cluster::API_SERVER_FLAGS;
use super::tools::{env_path, lock_beside, target_folder};
use super::{Cluster, NAMESPACE, RELEASE, Tools, repository};

/// The data folder for today's tools and CRDs.
pub(super) async fn prepare() -> Result<PathBuf> {
    let gateway_api = gateway_api_crds()?;
    let seed = target_folder()?.join("sandbox-seeds").join(fingerprint(&Tools::find().await?, &gateway_api)?);
    let _lock = lock_beside(&seed).await?;
    if !seed.exists() {
        let cluster = Cluster::start(None).await?;
        cluster.kubectl_with(&["create", "--validate=false", "-f", "-"], &gateway_api).await.into_result()?;
        cluster.until_discovered().await?;
        // An uninstall leaves the chart's CRDs and namespace, for the next install to adopt.
        cluster.helm_release("install", &[json!({"webhook": {"enabled": false}})]).await.into_result()?;
        cluster.helm(&["uninstall", RELEASE, "--namespace", NAMESPACE]).await.into_result()?;
        cluster.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).await.into_result()?;
        let draft = seed.with_added_extension("new");
        copy(&cluster.shut_down().await?, &draft)?;
        fs::rename(draft, &seed)?;
    }
    Ok(seed)
}

/// Upstream's CRDs from the folder `GATEWAY_API_CRDS`, or else the crate's, which have no defaults and no limits.
pub(crate) fn gateway_api_crds() -> Result<String> {
    let mut yaml = String::new();
    for mut crd in [
        GatewayClass::crd(),
        Gateway::crd(),
        ListenerSet::crd(),
        HttpRoute::crd(),
        GrpcRoute::crd(),
        flaregate_shared::model::tcp::crd().context("deriving the CRD of TCPRoute")?,
        BackendTlsPolicy::crd(),
        ReferenceGrant::crd(),
    ] {
        let document = if let Some(folder) = env_path("GATEWAY_API_CRDS") {
            let path = folder.join(format!("{}_{}.yaml", crd.spec.group, crd.spec.names.plural));
            fs::read_to_string(&path).with_context(|| format!("reading {} for GATEWAY_API_CRDS", path.display()))?
        } else {
            crd.annotations_mut().insert("api-approved.kubernetes.io".into(), "unapproved, for tests".into());
            serde_json::to_string(&crd)?
        };
        yaml.push_str(&format!("---\n{document}\n"));
    }
    Ok(yaml)
}

fn fingerprint(tools: &Tools, gateway_api: &str) -> Result<String> {
    let mut hash = Sha256::new().chain_update(gateway_api).chain_update(API_SERVER_FLAGS.concat());
    for program in [&tools.etcd, &tools.api_server, &tools.helm] {
        hash.update(fs::metadata(program)?.len().to_le_bytes());
    }
    let mut files = fs::read_dir(repository("crds"))?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    for file in files.into_iter().chain([repository("charts/flaregate/templates/crds.yaml")]) {
        hash.update(fs::read(file)?);
    }
    Ok(hex::encode(&hash.finalize()[..8]))
}

pub(super) fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (path, copied) = (entry.path(), to.join(entry.file_name()));
        if path.is_dir() {
            copy(&path, &copied)?;
        } else if path.extension().is_none_or(|extension| extension != "tmp") {
            fs::copy(path, copied)?;
        }
    }
    Ok(())
}
