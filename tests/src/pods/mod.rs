//! flaregate installed on a cluster that runs pods, such as kind, with the real cloudflared and a stand-in for Cloudflare.
//!
//! ```text
//! let installation = Installation::start().await;
//! installation.apply(pods::site("shop")).await.ok();
//! let seen = eventually("an answer", async || installation.visitor().get("https://shop.example.com/").await).await;
//! ```
//!
//! The cluster is `KUBECONFIG`'s current context, which `DISPOSABLE_CONTEXT` must name, and it has the images of
//! `make test-images`. One [`Installation`] exists at a time. The first in a process removes what earlier runs left.

mod manifests;

use std::cell::Cell;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

pub use self::manifests::{namespace, origin, site};
use crate::edge::Visitor;
use crate::sandbox::{
    ACCOUNT_ID, API_TOKEN, Authority, Cluster, Forward, KeyAndCertificate, NAMESPACE, OrPanic, Output, RELEASE,
    fixture, gateway_api_crds, repository, text,
};

/// The product's image, whose tag is `test`.
pub const REPOSITORY: &str = "localhost/flaregate";
/// The real cloudflared, with the mock edge's address and certificate in its environment.
pub const CLOUDFLARED_IMAGE: &str = "localhost/cloudflared:test";
/// The stand-in for Cloudflare's API, the mock edge and the echo origin.
pub const STAND_IN_IMAGE: &str = "localhost/flaregate-stand-in:test";
/// Holds the Deployment and the Service `cloudflare`.
pub const STAND_IN_NAMESPACE: &str = "flaregate-stand-in";
/// The stand-in's API.
pub const API_PORT: u16 = 8787;
/// Where the stand-in serves its [registry](crate::edge::registry) to the edge beside it.
pub const REGISTRY_PORT: u16 = 8788;
/// The edge's port for visitors who name their tunnel, and need no DNS record.
pub const ENTRANCE_PORT: u16 = 8081;
/// The edge's port for visitors, and an origin's.
pub const HTTP_PORT: u16 = 8080;
/// The name of the webhook's Deployment, Service, configurations and Certificate.
pub const WEBHOOK: &str = "flaregate-webhook";
/// The Secret with its certificate.
pub const WEBHOOK_SECRET: &str = "flaregate-webhook-tls";

/// Whether this process has prepared the cluster.
static PREPARED: Mutex<bool> = Mutex::const_new(false);
/// Signs the webhook's certificates where there is no cert-manager.
static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::new().or_panic());

/// The chart, installed with `--wait` in a namespace that enforces restricted Pod Security.
pub struct Installation {
    api: Forward,
    edge: Forward,
    cluster: Cluster,
    /// If so, the chart is in its default mode.
    pub has_cert_manager: bool,
    _turn: MutexGuard<'static, bool>,
}

impl Installation {
    pub async fn start() -> Self {
        Self::with_values(json!({})).await
    }

    pub async fn with_values(values: Value) -> Self {
        let installation = Self::attach(PREPARED.lock().await).await;
        installation.install(values).await.ok();
        installation
    }

    /// A cluster with Gateway API and the stand-ins, but with no release and none of our CRDs.
    pub async fn empty() -> Self {
        let mut prepared = PREPARED.lock().await;
        *prepared = false;
        Self::attach(prepared).await
    }

    async fn attach(mut prepared: MutexGuard<'static, bool>) -> Self {
        let cluster = Cluster::disposable().await.or_panic();
        let has_cert_manager = cluster.find("CustomResourceDefinition", "certificates.cert-manager.io").await.is_some();
        if !*prepared {
            prepare(&cluster, has_cert_manager).await.or_panic();
            *prepared = true;
        }
        let forward = async |port| cluster.forward(STAND_IN_NAMESPACE, "service/cloudflare", port).await.or_panic();
        let (api, edge) = tokio::join!(forward(API_PORT), forward(HTTP_PORT));
        Self { api, edge, cluster, has_cert_manager, _turn: prepared }
    }

    /// `helm upgrade --install --wait`, with `values` over those that this cluster needs. The chart and the image are the
    /// checkout's, unless `RELEASED_CHART` names a chart in a registry on loopback, which brings its own image.
    pub async fn install(&self, values: Value) -> Output {
        match std::env::var("RELEASED_CHART") {
            Ok(chart) => self.install_chart(&chart, None, values).await,
            Err(_) => self.install_chart(&repository("charts/flaregate").to_string_lossy(), Some("test"), values).await,
        }
    }

    /// The same for any chart. `tag` is that of a loaded image.
    pub async fn install_chart(&self, chart: &str, tag: Option<&str>, values: Value) -> Output {
        let api = format!("--cloudflare-api-url=http://cloudflare.{STAND_IN_NAMESPACE}.svc:{API_PORT}/client/v4");
        let mut merged = json!({"proxy": {"connectorImage": CLOUDFLARED_IMAGE}, "log": {"format": "text"}});
        if let Some(tag) = tag {
            merged["image"] = json!({"repository": REPOSITORY, "tag": tag});
        }
        if !self.has_cert_manager {
            merged["webhook"] = json!({"tls": {"existingSecret": WEBHOOK_SECRET, "caBundle": AUTHORITY.pem()}});
        }
        json_patch::merge(&mut merged, &values);
        // Last, so that no values can leave the operator with Cloudflare's real address.
        let extra = merged["controller"]["extraArgs"].as_array().cloned().unwrap_or_default();
        merged["controller"]["extraArgs"] = extra.into_iter().chain([api.into()]).collect();
        let file = format!("--values={}", self.write_file("values.json", merged.to_string()).display());
        self.helm(&["upgrade", "--install", RELEASE, chart, "-n", NAMESPACE, &file, "--wait", "--plain-http"]).await
    }

    /// Runs `action` while objects are applied through both webhooks, and fails at the first apply that fails.
    /// Returns how many there were.
    pub async fn while_applying(&self, action: impl Future<Output = ()>) -> usize {
        let api = self.api("CloudflareTunnel", "default");
        let (options, tunnel) = (PatchParams::apply("test").dry_run(), Patch::Apply(fixture::tunnel_named("probe").0));
        let apply = async || {
            let applied = api.patch("probe", &options, &tunnel).await.or_panic();
            assert!(applied.metadata.finalizers.is_some(), "the webhook was not asked");
        };
        repeat_during(apply, action).await
    }

    /// Sends requests to the edge, which follows the zone's records to a connector.
    pub fn visitor(&self) -> Visitor {
        Visitor::new(self.edge.address())
    }

    fn api_address(&self) -> SocketAddr {
        self.api.address()
    }

    /// The `result` of a `GET` to Cloudflare's API. `{account}` in `path` stands for the account's id.
    pub async fn cloudflare(&self, path: &str) -> Result<Value> {
        self.call_cloudflare(path, None).await
    }

    /// The same for a `POST`.
    pub async fn create_at_cloudflare(&self, path: &str, body: Value) -> Result<Value> {
        self.call_cloudflare(path, Some(body)).await
    }

    async fn call_cloudflare(&self, path: &str, body: Option<Value>) -> Result<Value> {
        let url = format!("http://{}/client/v4{}", self.api_address(), path.replace("{account}", ACCOUNT_ID));
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let request = match body {
            Some(body) => http.post(url).json(&body),
            None => http.get(url),
        };
        let answer: Value = request.bearer_auth(API_TOKEN).send().await?.error_for_status()?.json().await?;
        answer.get("result").cloned().context("no result")
    }

    /// The pods of a namespace that have a label's value, those that are stopping included.
    pub async fn pods(&self, namespace: &str, label: &str, value: &str) -> Vec<Value> {
        let mut pods = self.list("Pod").await;
        pods.retain(|pod| pod["metadata"]["namespace"] == namespace && pod["metadata"]["labels"][label] == value);
        pods
    }

    /// Replaces the webhook's certificate as its user would: by cert-manager's `renew`, or with a new Secret.
    pub async fn renew_certificate(&self, name: &str) {
        if !self.has_cert_manager {
            return issue_certificate(self).await.or_panic();
        }
        let issuing = json!({
            "type": "Issuing",
            "status": "True",
            "reason": "ManuallyTriggered",
            "lastTransitionTime": jiff::Timestamp::now().strftime("%FT%TZ").to_string(),
        });
        let patch = json!([{"op": "add", "path": "/status/conditions/-", "value": issuing}]).to_string();
        let target =
            ["patch", "certificate", name, "-n", NAMESPACE, "--subresource=status", "--type=json", "-p", &patch];
        self.kubectl(&target).await.ok();
    }
}

impl Deref for Installation {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Installation {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        let logs = ["logs", "-n", NAMESPACE, "--selector=app.kubernetes.io/name=flaregate", "--prefix", "--tail=30"];
        for args in [&["get", "pods", "--all-namespaces"][..], &logs] {
            if let Ok(output) = self.command(&self.tools().kubectl).args(args).output() {
                eprintln!("{}", String::from_utf8_lossy(&output.stdout));
            }
        }
    }
}

async fn prepare(cluster: &Cluster, has_cert_manager: bool) -> Result<()> {
    remove_earlier_runs(cluster).await?;
    // Gateway API's CRDs may be the cluster's own, and newer.
    if cluster.find("CustomResourceDefinition", "gateways.gateway.networking.k8s.io").await.is_none() {
        cluster.kubectl_with(&["create", "-f", "-"], gateway_api_crds()?).await.into_result()?;
        cluster.until_discovered().await?;
    }
    cluster.apply((namespace(NAMESPACE), manifests::cloudflare())).await.into_result()?;
    if !has_cert_manager {
        issue_certificate(cluster).await?;
    }
    let rollout = ["rollout", "status", "deployment/cloudflare", "-n", STAND_IN_NAMESPACE, "--timeout=3m"];
    cluster.kubectl(&rollout).await.into_result().map(drop)
}

/// The stand-in forgets everything with its pod, so nothing is left that a finalizer would have to clean up.
async fn remove_earlier_runs(cluster: &Cluster) -> Result<()> {
    let uninstall =
        ["uninstall", RELEASE, "-n", NAMESPACE, "--ignore-not-found", "--no-hooks", "--cascade=foreground", "--wait"];
    cluster.helm(&uninstall).await.into_result()?;
    for crd in cluster.list("CustomResourceDefinition").await {
        if crd["spec"]["group"] != "cfgate.io" {
            continue;
        }
        let kind = crd["spec"]["names"]["kind"].as_str().unwrap_or_default();
        for object in cluster.list(kind).await {
            let [namespace, name] =
                ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or_default());
            cluster.patch(kind, &format!("{namespace}/{name}"), json!({"metadata": {"finalizers": null}})).await;
        }
    }
    for secret in cluster.list("Secret").await {
        let [namespace, name] = ["namespace", "name"].map(|key| text(&secret["metadata"][key]));
        if secret["metadata"]["finalizers"] == json!(["cfgate.io/credentials-in-use"]) {
            cluster.patch("Secret", &format!("{namespace}/{name}"), json!({"metadata": {"finalizers": null}})).await;
        }
    }
    let ours = format!("--selector=app.kubernetes.io/instance={RELEASE}");
    cluster.kubectl(&["delete", "customresourcedefinitions", &ours]).await.into_result()?;
    cluster
        .kubectl(&["delete", "namespaces", "--selector", manifests::MARK, "--timeout=3m"])
        .await
        .into_result()
        .map(drop)
}

async fn issue_certificate(cluster: &Cluster) -> Result<()> {
    let KeyAndCertificate { certificate, key } = AUTHORITY.issue(&format!("{WEBHOOK}.{NAMESPACE}.svc"))?;
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": WEBHOOK_SECRET, "namespace": NAMESPACE},
        "type": "kubernetes.io/tls",
        "stringData": {"tls.crt": certificate, "tls.key": key},
    });
    cluster.apply(secret).await.into_result().map(drop)
}

/// Repeats `check` until `action` is done, and returns how often it ran.
pub async fn repeat_during(check: impl AsyncFn(), action: impl Future<Output = ()>) -> usize {
    let is_done = Cell::new(false);
    let checks = async {
        let mut count = 0;
        while !is_done.get() {
            check().await;
            count += 1;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        count
    };
    tokio::join!(checks, async {
        action.await;
        is_done.set(true);
    })
    .0
}
