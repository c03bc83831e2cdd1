//! A real etcd and API server on loopback, with kubectl and Helm pointed at them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flaregate_shared::runtime::install_crypto_provider;
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ListParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use parking_lot::Mutex;
use rand::distr::{Alphanumeric, SampleString};
use rustix::process::Signal;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::process::{Process, Scope};
use super::tools::env_path;
use super::wait::{poll, until_ready};
use super::{Authority, OrPanic, Output, Port, Tools, Yaml, seed};

/// Start-up is bound by the CPU and tests then mostly wait, so more clusters than this only slow each other.
static SLOTS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new((2 * std::thread::available_parallelism().map_or(1, usize::from)).clamp(4, 12)));

const ETCD_FLAGS: [&str; 3] = ["--unsafe-no-fsync", "--heartbeat-interval=20", "--election-timeout=100"];

/// Whatever is switched off here is unused by flaregate and costs time at start-up.
pub(super) const API_SERVER_FLAGS: [&str; 10] = [
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--authorization-mode=RBAC",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-cluster-ip-range=10.96.0.0/16",
    // The cache needs progress notifications, which conda-forge's etcd is too old to send.
    "--watch-cache=false",
    "--enable-priority-and-fairness=false",
    "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
    "--disable-admission-plugins=ServiceAccount,RuntimeClass,DefaultStorageClass,ResourceQuota,LimitRanger,\
     PersistentVolumeClaimResize",
];
/// Shortens the start of the version that we install. Other versions know other groups, and need some of these.
const SPARED_APIS: &str = "--runtime-config=autoscaling/v1=false,batch/v1=false,certificates.k8s.io/v1=false,\
     node.k8s.io/v1=false,storage.k8s.io/v1=false,resource.k8s.io/v1=false,flowcontrol.apiserver.k8s.io/v1=false";

/// A control plane with no controller manager and no kubelet: nothing collects garbage, and no Pod runs.
/// [`Cluster::disposable`] gives the same methods on a whole cluster.
pub struct Cluster {
    control_plane: Option<ControlPlane>,
    pub(super) scope: Scope,
    tools: Tools,
    authority: Authority,
    client: Client,
    kubeconfig: PathBuf,
    _slot: Option<SemaphorePermit<'static>>,
}

struct ControlPlane {
    api_server: Mutex<(Arc<Process>, Command)>,
    etcd: Process,
    api_port: Port,
    _etcd_ports: [Port; 2],
}

impl Cluster {
    /// A cluster with nothing installed, not even a CRD.
    pub async fn empty() -> Self {
        Self::start_in_slot(None).await.or_panic()
    }

    /// A cluster with Gateway API's CRDs and ours, and no release of the chart.
    pub async fn with_crds() -> Result<Self> {
        let cluster = Self::start_in_slot(Some(&seed::prepare().await?)).await?;
        cluster.until_discovered().await?;
        Ok(cluster)
    }

    /// Waits until discovery, which Helm asks, lists every CRD. It lags behind both `/readyz` and `Established`.
    pub async fn until_discovered(&self) -> Result<()> {
        let crds = Api::<CustomResourceDefinition>::all(self.client()).list_metadata(&ListParams::default()).await?;
        poll("discovery to list every CRD", async || {
            let mut missing = BTreeSet::from_iter(crds.iter().map(ResourceExt::name_any));
            for group in self.client.list_api_groups_aggregated().await?.items {
                let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
                for resource in group.versions.into_iter().flat_map(|version| version.resources) {
                    missing.remove(&format!("{}.{name}", resource.resource.unwrap_or_default()));
                }
            }
            ensure!(missing.is_empty(), "it lacks {missing:?}");
            Ok(())
        })
        .await
    }

    async fn start_in_slot(seed: Option<&Path>) -> Result<Self> {
        let slot = SLOTS.acquire().await?;
        Ok(Self { _slot: Some(slot), ..Self::start(seed).await? })
    }

    pub(super) async fn start(seed: Option<&Path>) -> Result<Self> {
        install_crypto_provider();
        let (tools, scope, authority) = (Tools::find().await?, Scope::new()?, Authority::new()?);
        let (api_port, etcd_ports) = (Port::reserve()?, [Port::reserve()?, Port::reserve()?]);
        let [etcd_url, peer_url] = etcd_ports.each_ref().map(|port| format!("http://{}", port.address()));

        if let Some(seed) = seed {
            seed::copy(seed, &scope.folder().join("etcd"))?;
        }
        let mut command = scope.command(&tools.etcd);
        command.current_dir(scope.folder()).arg("--data-dir=etcd").args(ETCD_FLAGS);
        command.args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url]);
        let etcd = scope.spawn("etcd", command.args(["--listen-peer-urls", &peer_url]))?;
        // The API server backs off for a whole second if its first connection fails.
        let listening =
            until_ready("etcd", &etcd, async || Ok(TcpStream::connect(etcd_ports[0].address()).await.map(drop)?));
        listening.await.map_err(|error| scope.explain(error))?;

        let token = Alphanumeric.sample_string(&mut rand::rng(), 32);
        let serving = authority.issue("localhost")?;
        let key = scope.write("api-server.key", serving.key)?;
        let mut command = scope.command(&tools.api_server);
        command.args(API_SERVER_FLAGS).args(["--etcd-servers", &etcd_url]);
        command.args(env_path("KUBEBUILDER_ASSETS").is_none().then_some(SPARED_APIS));
        command.arg(format!("--secure-port={}", api_port.address().port()));
        command.arg("--token-auth-file").arg(scope.write("tokens.csv", format!("{token},admin,admin,system:masters"))?);
        command.arg("--tls-cert-file").arg(scope.write("api-server.crt", serving.certificate)?);
        for flag in ["--tls-private-key-file", "--service-account-signing-key-file"] {
            command.arg(flag).arg(&key);
        }
        command.arg("--service-account-key-file=api-server.crt").current_dir(scope.folder());
        let api_server = Arc::new(scope.spawn("kube-apiserver", &mut command)?);

        scope.write("ca.crt", authority.pem())?;
        let kubeconfig = write_kubeconfig(&scope, "kubeconfig", &api_port, &token)?;
        let options = KubeConfigOptions::default();
        let mut config = Config::from_custom_kubeconfig(Kubeconfig::read_from(&kubeconfig)?, &options).await?;
        config.proxy_url = None;
        let client = Client::try_from(config)?;
        until_serving(&api_server, &client).await.map_err(|error| scope.explain(error))?;
        let api_server = Mutex::new((api_server, command));
        let control_plane = Some(ControlPlane { api_server, etcd, api_port, _etcd_ports: etcd_ports });
        Ok(Self { control_plane, scope, tools, authority, client, kubeconfig, _slot: None })
    }

    pub(super) fn attached(scope: Scope, tools: Tools, client: Client, kubeconfig: PathBuf) -> Result<Self> {
        Ok(Self { control_plane: None, scope, tools, authority: Authority::new()?, client, kubeconfig, _slot: None })
    }

    #[track_caller]
    fn control_plane(&self) -> &ControlPlane {
        self.control_plane.as_ref().context("this cluster's control plane is not ours").or_panic()
    }

    /// Stops the control plane in good order, and returns etcd's data folder.
    pub(super) async fn shut_down(&self) -> Result<PathBuf> {
        let ControlPlane { api_server, etcd, .. } = self.control_plane();
        api_server.lock().0.signal(Signal::KILL);
        etcd.signal(Signal::TERM);
        poll("etcd to stop", async || etcd.exit_status().ok_or_else(|| anyhow::anyhow!("it runs"))).await?;
        Ok(self.folder().join("etcd"))
    }

    /// Kills the API server, starts it again after `outage`, and returns once it is ready.
    pub async fn restart_api_server(&self, outage: Duration) {
        let api_server = &self.control_plane().api_server;
        api_server.lock().0.signal(Signal::KILL);
        let has_ended = async || api_server.lock().0.exit_status().context("it runs");
        poll("the API server to stop", has_ended).await.or_panic();
        tokio::time::sleep(outage).await;
        let process = Arc::new(self.scope.spawn("kube-apiserver", &mut api_server.lock().1).or_panic());
        api_server.lock().0 = process.clone();
        until_serving(&process, &self.client).await.or_panic();
    }

    /// An administrator's client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn api_server_address(&self) -> std::net::SocketAddr {
        self.control_plane().api_port.address()
    }

    /// The CA of the API server and of the webhook.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    pub fn tools(&self) -> &Tools {
        &self.tools
    }

    /// A scratch folder that is removed with the cluster.
    pub fn folder(&self) -> &Path {
        self.scope.folder()
    }

    /// Writes a file, and the folders above it, in [`Self::folder`].
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.scope.write(name, content).or_panic()
    }

    /// A command that has the administrator's `KUBECONFIG` and dies with the cluster. Run it with [`Output::of`].
    pub fn command(&self, program: &Path) -> Command {
        let mut command = self.scope.command(program);
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }

    /// `kubectl apply -f -`.
    pub async fn apply(&self, manifests: impl Yaml) -> Output {
        self.kubectl_with(&["apply", "-f", "-"], manifests).await
    }

    /// `kubectl apply --dry-run=server -f -`.
    pub async fn dry_run(&self, manifests: impl Yaml) -> Output {
        self.kubectl_with(&["apply", "--dry-run=server", "-f", "-"], manifests).await
    }

    pub async fn kubectl(&self, args: &[&str]) -> Output {
        self.kubectl_with(args, "").await
    }

    /// kubectl with `input` on its standard input.
    pub async fn kubectl_with(&self, args: &[&str], input: impl Yaml) -> Output {
        self.run(&self.tools.kubectl, args, &input.yaml()).await
    }

    pub async fn helm(&self, args: &[&str]) -> Output {
        self.run(&self.tools.helm, args, "").await
    }

    pub(super) async fn run(&self, program: &Path, args: &[&str], input: &str) -> Output {
        let mut command = self.command(program);
        command.args(args);
        Output::of(command, input).await.or_panic()
    }

    /// Writes a kubeconfig with a token of the ServiceAccount.
    pub(super) async fn kubeconfig_of(&self, namespace: &str, account: &str) -> Result<PathBuf> {
        const WEEK: i64 = 7 * 24 * 3600;
        let spec = TokenRequestSpec { expiration_seconds: Some(WEEK), ..TokenRequestSpec::default() };
        let request = serde_json::from_value::<TokenRequest>(json!({"metadata": {}, "spec": spec}))?;
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), namespace);
        let issued = json!(accounts.create_token_request(account, &PostParams::default(), &request).await?);
        let token = issued["status"]["token"].as_str().unwrap_or_default();
        write_kubeconfig(&self.scope, &format!("{account}.kubeconfig"), &self.control_plane().api_port, token)
    }
}

async fn until_serving(api_server: &Process, client: &Client) -> Result<()> {
    until_ready("kube-apiserver", api_server, async || {
        client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
        // It is created in the background, and tests put their objects in it.
        client.request_text(http::Request::get("/api/v1/namespaces/default").body(Vec::new())?).await?;
        Ok(())
    })
    .await
}

fn write_kubeconfig(scope: &Scope, name: &str, port: &Port, token: &str) -> Result<PathBuf> {
    let server = format!("https://{}", port.address());
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "sandbox", "cluster": {"server": server, "certificate-authority": scope.folder().join("ca.crt")}}],
        "users": [{"name": "sandbox", "user": {"token": token}}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
        "current-context": "sandbox",
    });
    scope.write(name, config.to_string())
}
