//! A pod's namespaces, and the real cloudflared in them.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, ensure};
use http::Method;
use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, UnixStream};
use tokio::task::JoinSet;

use super::{Edge, origins};
use crate::sandbox::{OrPanic, Output, Port, Process, eventually, until_ready};

/// The user namespace lets anyone make the other two.
const UNSHARE: [&str; 4] = ["--user", "--map-root-user", "--net", "--mount"];
pub(super) const CA_FILE: &str = "/etc/ssl/certs/ca-certificates.crt";

/// Fails, with the reason, where cloudflared cannot be kept from the network.
pub async fn check_namespaces() -> Result<()> {
    let mut command = Command::new("unshare");
    command.args(UNSHARE).arg("true");
    let outcome = async { Output::of(command, "").await?.into_result() };
    outcome.await.map(drop).context(
        "cloudflared looks up outside names, so it runs only in a network namespace, and none can be made here; that \
         takes Linux, util-linux, and user namespaces that this user may create",
    )
}

/// A process to start in a pod.
pub(super) struct Container {
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
}

/// A network with only loopback, and an `/etc` of its own.
pub(super) struct Pod {
    holder: Process,
    forwards: Mutex<JoinSet<()>>,
    pub name: String,
    edge: Edge,
}

impl Pod {
    pub async fn create(edge: &Edge, prefix: &str) -> Result<Self> {
        let scope = &edge.0.scope;
        let name = format!("{prefix}-{}", edge.0.pods.fetch_add(1, Ordering::Relaxed));
        scope.write(format!("{name}{CA_FILE}"), std::fs::read(scope.folder().join("edge.crt"))?)?;
        scope.write(format!("{name}/etc/resolv.conf"), "nameserver 127.0.0.1\n")?;
        scope.write(format!("{name}/etc/hosts"), "127.0.0.1 localhost\n")?;

        let mut command = scope.command(Path::new("unshare"));
        command.current_dir(scope.folder()).args(UNSHARE).arg(edge.0.programs.join("edge"));
        command.args([
            "pod",
            "-edge=edge.sock",
            "-folder",
            &name,
            "-origins",
            origins::FOLDER,
            "-names",
            origins::NAMES,
        ]);
        let holder = scope.spawn(&format!("{name}-network"), &mut command)?;
        let pod = Self { holder, forwards: Mutex::default(), name, edge: edge.clone() };
        let furnished = async || pod.ports_socket().exists().then_some(()).context("it is not furnished yet");
        until_ready("the pod's network", &pod.holder, furnished).await?;
        Ok(pod)
    }

    fn ports_socket(&self) -> PathBuf {
        self.edge.0.scope.folder().join(&self.name).join("ports")
    }

    pub fn write(&self, path: &str, content: &[u8]) -> Result<()> {
        ensure!(path.starts_with("/etc/"), "the sandbox mounts volumes only under /etc, and not at {path}");
        self.edge.0.scope.write(format!("{}{path}", self.name), content).map(drop)
    }

    /// The process keeps the id that it starts with.
    pub fn run(&self, name: &str, program: &Path, container: Container) -> Result<Process> {
        self.edge.0.scope.spawn(&format!("{}-{name}", self.name), &mut self.command(program, container)?)
    }

    pub fn command(&self, program: &Path, container: Container) -> Result<Command> {
        ensure!(self.holder.exit_status().is_none(), "the pod's namespaces are gone");
        let mut command = self.edge.0.scope.command(Path::new("nsenter"));
        command.arg(format!("--target={}", self.holder.id()));
        command.args(["--user", "--net", "--mount", "--preserve-credentials", "--"]).arg(program).args(container.args);
        // cloudflared collects its garbage as it would in a cluster.
        command.env_remove("GOGC").envs(container.env);
        Ok(command)
    }

    fn log(&self, container: &str) -> String {
        std::fs::read_to_string(self.edge.0.scope.log_file(&format!("{}-{container}", self.name))).or_panic()
    }

    pub async fn forward(&self, port: u16) -> Result<SocketAddr> {
        let (outside, socket) = (Port::reserve()?, self.ports_socket());
        let (address, listener) = (outside.address(), TcpListener::bind(outside.address()).await?);
        self.forwards.lock().spawn(async move {
            let _reserved = outside;
            while let Ok((mut client, _)) = listener.accept().await {
                let socket = socket.clone();
                tokio::spawn(async move {
                    let mut inside = UnixStream::connect(socket).await?;
                    inside.write_all(format!("{port}\n").as_bytes()).await?;
                    copy_bidirectional(&mut client, &mut inside).await
                });
            }
        });
        Ok(address)
    }
}

/// A running cloudflared, with the proxy if its pod has one. Dropping it kills them.
pub struct Connector {
    cloudflared: Process,
    pub(super) proxy: Option<Process>,
    /// The Pod that stands for it in a cluster.
    pub(super) object: Option<kube::Api<kube::api::DynamicObject>>,
    pub(super) pod: Pod,
}

impl Connector {
    pub(super) fn spawn(pod: Pod, mut container: Container) -> Result<Self> {
        // The image's entry point.
        container.args.insert(0, "--no-autoupdate".to_owned());
        let mock = [("TUNNEL_EDGE", "127.0.0.1:7844"), ("TUNNEL_CACERT", CA_FILE)];
        container.env.extend(mock.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let cloudflared = pod.run("cloudflared", &pod.edge.0.programs.join("cloudflared"), container)?;
        Ok(Self { cloudflared, proxy: None, object: None, pod })
    }

    /// Waits until it has registered and been offered its tunnel's document. It fails, with the log, if it exits first.
    pub async fn registered(&self) -> Result<()> {
        let known = async || self.at_edge().await.map(drop);
        until_ready("cloudflared", &self.cloudflared, known).await.with_context(|| self.log())
    }

    async fn at_edge(&self) -> Result<serde_json::Value> {
        self.pod.edge.control(Method::GET, &format!("/pods/{}", self.pod.name), String::new()).await
    }

    /// `http2` or `quic`, as the edge sees it.
    pub async fn protocol(&self) -> String {
        self.at_edge().await.or_panic()["protocol"].as_str().unwrap_or_default().to_owned()
    }

    /// Hands it a document as the next version, past Cloudflare's API and its checks. The error is cloudflared's reason
    /// for keeping the old one, or says that it gave no answer. Use it on a tunnel that has no document of its own.
    pub async fn offer(&self, document: &str) -> Result<(), String> {
        let path = format!("/pods/{}/document", self.pod.name);
        match self.pod.edge.control(Method::PUT, &path, document.to_owned()).await {
            Ok(refusal) => refusal.as_str().map_or(Ok(()), |reason| Err(reason.to_owned())),
            Err(error) => Err(format!("no answer from cloudflared: {error:#}")),
        }
    }

    /// cloudflared's process id.
    pub fn pid(&self) -> u32 {
        self.cloudflared.id()
    }

    /// The process id of the proxy beside it.
    pub fn proxy_pid(&self) -> Option<u32> {
        self.proxy.as_ref().map(Process::id)
    }

    /// A command that runs in its pod.
    pub fn command(&self, program: &Path) -> Result<Command> {
        self.pod.command(program, Container { args: Vec::new(), env: Vec::new() })
    }

    /// Puts a file in its pod.
    pub fn write(&self, path: &str, content: &[u8]) -> Result<()> {
        self.pod.write(path, content)
    }

    pub fn pod_name(&self) -> &str {
        &self.pod.name
    }

    pub fn is_running(&self) -> bool {
        self.cloudflared.exit_status().is_none()
    }

    /// All that cloudflared has written.
    pub fn log(&self) -> String {
        self.pod.log("cloudflared")
    }

    /// A loopback address that leads to a port of the pod, such as that of `--metrics`.
    pub async fn forward(&self, port: u16) -> SocketAddr {
        self.pod.forward(port).await.or_panic()
    }

    /// Sends cloudflared SIGTERM and returns at once.
    pub fn terminate(&self) {
        self.cloudflared.signal(Signal::TERM);
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn stop(&self) -> ExitStatus {
        self.terminate();
        self.wait_for_exit().await
    }

    /// Sends SIGKILL and waits for the end.
    pub async fn kill(&self) {
        self.cloudflared.signal(Signal::KILL);
        self.wait_for_exit().await;
    }

    /// Waits for cloudflared to end. Then, as a kubelet does, it stops the proxy and removes the Pod.
    pub async fn wait_for_exit(&self) -> ExitStatus {
        let status =
            eventually("cloudflared to exit", async || self.cloudflared.exit_status().context("it runs")).await;
        if let Some(proxy) = &self.proxy {
            proxy.signal(Signal::TERM);
            eventually("the proxy to exit", async || proxy.exit_status().context("it runs")).await;
        }
        if let Some(pods) = &self.object {
            match pods.delete(&self.pod.name, &kube::api::DeleteParams::default()).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                outcome => drop(outcome.or_panic()),
            }
        }
        status
    }
}
