//! The operator or the webhook as a local process, run as its Deployment describes.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde::Deserialize;
use serde_json::Value;

use super::process::Process;
use super::release::ROOT;
use super::wait::until_ready;
use super::{Cluster, OrPanic, Port, binary, eventually};

/// One replica. Its addresses, Pod name and log stay the same across restarts, as a container's do.
pub struct Component {
    process: Mutex<Option<Arc<Process>>>,
    cluster: Arc<Cluster>,
    template: Arc<Template>,
    pod_name: String,
    args: Mutex<Vec<String>>,
    health: Port,
    metrics: Port,
}

/// What the replicas of a Deployment share.
struct Template {
    name: String,
    namespace: String,
    program: String,
    kubeconfig: PathBuf,
    http: reqwest::Client,
    replicas: AtomicUsize,
}

impl Component {
    /// The first replica of `deployment`, not started. Paths in its flags are moved under [`ROOT`].
    pub(super) async fn new(cluster: &Arc<Cluster>, deployment: &Value) -> Result<Self> {
        let text = |pointer: &str| {
            deployment.pointer(pointer).and_then(Value::as_str).with_context(|| format!("no {pointer} in {deployment}"))
        };
        let namespace = text("/metadata/namespace")?;
        let template = Template {
            name: text("/metadata/name")?.to_owned(),
            namespace: namespace.to_owned(),
            program: text("/spec/template/spec/containers/0/command/0")?.trim_start_matches('/').to_owned(),
            kubeconfig: cluster.kubeconfig_of(namespace, text("/spec/template/spec/serviceAccountName")?).await?,
            // Loading the system's roots is slow, and these calls are plain HTTP.
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).build()?,
            replicas: AtomicUsize::new(0),
        };
        let args = Vec::<String>::deserialize(&deployment["spec"]["template"]["spec"]["containers"][0]["args"])?;
        let root = format!("={}/", cluster.folder().join(ROOT).display());
        Self::from_template(cluster, Arc::new(template), args.iter().map(|arg| arg.replacen("=/", &root, 1)).collect())
    }

    pub(super) fn replica(&self) -> Result<Self> {
        Self::from_template(&self.cluster, Arc::clone(&self.template), self.args())
    }

    fn from_template(cluster: &Arc<Cluster>, template: Arc<Template>, args: Vec<String>) -> Result<Self> {
        let component = Self {
            process: Mutex::default(),
            cluster: Arc::clone(cluster),
            pod_name: format!("{}-{}", template.name, template.replicas.fetch_add(1, Ordering::Relaxed)),
            template,
            args: Mutex::new(args),
            health: Port::reserve()?,
            metrics: Port::reserve()?,
        };
        component.set_flag(&format!("--health-probe-bind-address={}", component.health_address()));
        component.set_flag(&format!("--metrics-bind-address={}", component.metrics_address()));
        Ok(component)
    }

    /// Adds `--name=value` or `--name` for the next start, in place of any flag of that name.
    pub fn set_flag(&self, flag: &str) {
        self.remove_flag(flag_name(flag));
        self.args.lock().push(flag.to_owned());
    }

    /// Leaves a flag such as `--leader-elect` out of the next start.
    fn remove_flag(&self, name: &str) {
        self.args.lock().retain(|arg| flag_name(arg) != name);
    }

    /// The value of a flag, such as `--policy-file`.
    pub fn flag(&self, name: &str) -> Option<String> {
        self.args.lock().iter().find_map(|arg| Some(arg.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    }

    pub fn args(&self) -> Vec<String> {
        self.args.lock().clone()
    }

    /// The kubeconfig of its ServiceAccount.
    pub fn kubeconfig(&self) -> &Path {
        &self.template.kubeconfig
    }

    /// Its `POD_NAME`, which is also its identity in the Lease.
    pub fn pod_name(&self) -> &str {
        &self.pod_name
    }

    fn health_address(&self) -> SocketAddr {
        self.health.address()
    }

    fn metrics_address(&self) -> SocketAddr {
        self.metrics.address()
    }

    pub fn pid(&self) -> u32 {
        self.process().id()
    }

    pub fn is_running(&self) -> bool {
        self.process.lock().as_ref().is_some_and(|process| process.exit_status().is_none())
    }

    pub fn log_file(&self) -> PathBuf {
        self.cluster.scope.log_file(&self.pod_name)
    }

    /// All that it has written, over all of its runs.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log_file()).or_panic()
    }

    /// Starts it and waits for `/readyz`.
    pub async fn start(&self) {
        self.try_start().await.or_panic();
    }

    /// Starts it and returns at once.
    pub fn spawn(&self) {
        self.try_spawn().or_panic();
    }

    /// Stops it in good order, and starts it again.
    pub async fn restart(&self) {
        self.stop().await;
        self.start().await;
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn stop(&self) -> ExitStatus {
        self.terminate();
        self.wait_for_exit().await
    }

    /// Sends SIGKILL and waits for the end.
    pub async fn kill(&self) {
        self.process().signal(Signal::KILL);
        self.wait_for_exit().await;
    }

    /// Sends SIGTERM and returns at once.
    pub fn terminate(&self) {
        self.process().signal(Signal::TERM);
    }

    /// Sends SIGSTOP.
    pub fn pause(&self) {
        self.process().signal(Signal::STOP);
    }

    /// Sends SIGCONT.
    pub fn resume(&self) {
        self.process().signal(Signal::CONT);
    }

    pub async fn wait_for_exit(&self) -> ExitStatus {
        let process = self.process();
        eventually(&format!("{} to exit", self.pod_name), async || process.exit_status().context("it runs")).await
    }

    pub async fn wait_until_ready(&self) {
        self.readiness().await.or_panic();
    }

    /// Whether `/readyz` passes now.
    pub async fn is_ready(&self) -> bool {
        self.fetch(self.health_address(), "/readyz").await.is_ok()
    }

    /// The text of `/metrics`.
    pub async fn metrics(&self) -> String {
        self.fetch(self.metrics_address(), "/metrics").await.or_panic()
    }

    pub(super) async fn try_start(&self) -> Result<()> {
        self.try_spawn()?;
        self.readiness().await
    }

    fn try_spawn(&self) -> Result<()> {
        ensure!(!self.is_running(), "{} already runs", self.pod_name);
        let mut command = self.cluster.command(&binary(&self.template.program)?);
        command.args(self.args()).env("KUBECONFIG", &self.template.kubeconfig);
        command.env("POD_NAME", &self.pod_name).env("POD_NAMESPACE", &self.template.namespace);
        *self.process.lock() = Some(Arc::new(self.cluster.scope.spawn(&self.pod_name, &mut command)?));
        Ok(())
    }

    async fn readiness(&self) -> Result<()> {
        let probe = async || self.fetch(self.health_address(), "/readyz").await.map(drop);
        until_ready(&self.pod_name, &self.process(), probe).await
    }

    async fn fetch(&self, address: SocketAddr, path: &str) -> Result<String> {
        Ok(self.template.http.get(format!("http://{address}{path}")).send().await?.error_for_status()?.text().await?)
    }

    fn process(&self) -> Arc<Process> {
        self.process.lock().clone().with_context(|| format!("{} was never started", self.pod_name)).or_panic()
    }
}

fn flag_name(flag: &str) -> &str {
    flag.split_once('=').map_or(flag, |(name, _)| name)
}
