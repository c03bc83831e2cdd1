//! Whether an API server with cert-manager's real CRDs accepts our cert-manager objects.

use std::path::Path;

use anyhow::{Result, ensure};
use flaregate_tests::sandbox::{Cluster, NAMESPACE, RELEASE, repository};

pub async fn check(crds: &Path) -> Result<()> {
    ensure!(crds.is_dir(), "{} is not a folder: set CERT_MANAGER_CRDS to cert-manager's CRDs", crds.display());
    let cluster = Cluster::with_crds().await?;
    cluster.kubectl(&["create", "-f", &crds.to_string_lossy()]).await.into_result()?;
    cluster.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).await.into_result()?;

    let chart = repository("charts/flaregate");
    let only = "--show-only=templates/webhook/certificates.yaml";
    let rendered = cluster.helm(&["template", RELEASE, &chart.to_string_lossy(), "-n", NAMESPACE, only]).await;
    let standalone = std::fs::read_to_string(repository("certs/cert-manager.yaml"))?;
    for manifests in [rendered.into_result()?, standalone] {
        let create = ["create", "--validate=strict", "--dry-run=server", "-f", "-"];
        print!("{}", cluster.kubectl_with(&create, &manifests).await.into_result()?);

        let misspelt = cluster.kubectl_with(&create, manifests.replace("rotationPolicy", "rotation")).await;
        ensure!(!misspelt.success, "the CRDs in {} accept a field that does not exist", crds.display());
    }
    Ok(())
}
