//! Two cores: what is measured takes turns on one, while wrk and the backend share the other.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flaregate_shared::proxy::AUTH_TOKEN_VARIABLE;
use flaregate_tests::sandbox::{Port, Process, Scope, binary, eventually};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::nginx;
use super::sites::Sites;
use crate::routes::median;
use crate::usage::cpu_seconds;

pub const TOKEN: &str = "benchmark";
/// A debug build only shows that the benchmark works.
const ROUNDS: usize = if cfg!(debug_assertions) { 1 } else { 7 };

pub struct Rig {
    pub scope: Scope,
    pub load_core: usize,
    pub measured_core: usize,
}

pub struct Server {
    pub process: Process,
    pub port: Port,
}

/// Where wrk sends what, and whose CPU that costs.
pub struct Target {
    pub address: SocketAddr,
    pub script: String,
    pub pids: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct Round {
    /// Requests per second of CPU, in user space and in the kernel.
    pub rate: f64,
    pub median_microseconds: f64,
    pub p99_microseconds: f64,
}

/// Each has a [`Round`] for every target. They lie side by side, so that the machine's moods cancel out of a ratio.
pub struct Rounds(Vec<Vec<Round>>);

impl Rounds {
    pub fn median(&self, figure: impl Fn(&[Round]) -> f64) -> f64 {
        median(self.0.iter().map(|round| figure(round)).collect())
    }
}

impl Server {
    pub fn target(&self, sites: Sites, item: &str) -> Target {
        Target { address: self.port.address(), script: sites.script(item), pids: vec![self.process.id()] }
    }
}

impl Rig {
    pub fn new() -> Result<Self> {
        let scope = Scope::new()?;
        for tool in ["wrk", "nginx", "taskset"] {
            let found = scope.command(tool.as_ref()).arg("-h").output();
            found.with_context(|| format!("{tool} is not on PATH (Debian: apt install wrk nginx-light util-linux)"))?;
        }
        // A thousand downloads take more descriptors than a shell usually allows.
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
        let can_use = |core: &usize| pinned(&scope, *core, "true").output().is_ok_and(|output| output.status.success());
        let [load_core, measured_core] = (0..256).filter(can_use).take(2).collect::<Vec<_>>()[..] else {
            bail!("this benchmark needs two cores");
        };
        Ok(Self { scope, load_core, measured_core })
    }

    pub async fn backend(&self, sites: Sites) -> Result<Server> {
        let (port, mut command) = (Port::reserve()?, pinned(&self.scope, self.load_core, "nginx"));
        nginx::configure(&mut command, &self.scope, "backend", &nginx::backend(&self.scope, port.address(), sites)?)?;
        self.start("backend", &mut command, port).await
    }

    /// A gRPC backend, which nginx cannot be. It is this program again.
    pub async fn echo(&self) -> Result<Server> {
        let (port, mut command) = (Port::reserve()?, pinned(&self.scope, self.load_core, std::env::current_exe()?));
        self.start("echo", command.arg(format!("--echo={}", port.address())), port).await
    }

    pub async fn nginx(&self, sites: Sites, backend: &Server) -> Result<Server> {
        let (port, mut command) = (Port::reserve()?, pinned(&self.scope, self.measured_core, "nginx"));
        let http = nginx::reverse_proxy(port.address(), sites, backend.port.address());
        nginx::configure(&mut command, &self.scope, "nginx", &http)?;
        self.start("nginx", &mut command, port).await
    }

    pub async fn proxy(&self, sites: Sites, backend: &Server) -> Result<Server> {
        let manifests = self.scope.write("routes.yaml", sites.manifests(backend.port.address()))?;
        self.proxy_with(&["--admin-bind-address=0", &format!("--manifests={}", manifests.display())]).await
    }

    pub async fn proxy_with(&self, flags: &[&str]) -> Result<Server> {
        let port = Port::reserve()?;
        let mut command = pinned(&self.scope, self.measured_core, binary("flaregate-proxy")?);
        command.arg(format!("--bind-address={}", port.address())).args(flags).env(AUTH_TOKEN_VARIABLE, TOKEN);
        self.start("flaregate-proxy", &mut command, port).await
    }

    async fn start(&self, name: &str, command: &mut Command, port: Port) -> Result<Server> {
        let process = self.scope.spawn(name, command)?;
        eventually(&format!("{name} to listen"), async || match process.exit_status() {
            Some(status) => Ok(Err(anyhow!("{name} ended ({status})"))),
            None => Ok(Ok(tokio::net::TcpStream::connect(port.address()).await?)),
        })
        .await?;
        Ok(Server { process, port })
    }

    /// The targets take turns, after a round to warm up.
    pub fn compare(&self, targets: &[Target], connections: usize) -> Result<Rounds> {
        let round = |seconds| targets.iter().map(|target| self.load(target, connections, seconds)).collect();
        let _warm: Vec<Round> = round(1)?;
        (0..ROUNDS).map(|_| round(2)).collect::<Result<_>>().map(Rounds)
    }

    pub fn load(&self, target: &Target, connections: usize, seconds: u32) -> Result<Round> {
        let mut wrk = pinned(&self.scope, self.load_core, "wrk");
        wrk.args(["--threads=1", &format!("--connections={connections}"), &format!("--duration={seconds}s")]);
        wrk.arg("--script")
            .arg(self.scope.write("wrk.lua", &target.script)?)
            .arg(format!("http://{}/", target.address));
        let cpu = || target.pids.iter().map(|pid| cpu_seconds(*pid)).sum::<Result<f64>>();
        let before = cpu()?;
        let output = wrk.output()?;
        let spent = cpu()? - before;

        let report = String::from_utf8_lossy(&output.stdout);
        let has_failures = report.contains("Non-2xx") || report.contains("Socket errors");
        ensure!(output.status.success() && !has_failures, "{report}{}", String::from_utf8_lossy(&output.stderr));
        let figures = report.lines().find_map(|line| line.strip_prefix("figures")).unwrap_or_default();
        let figures = figures.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let [requests, bytes, median_microseconds, p99_microseconds] = figures[..] else { bail!("wrk said: {report}") };
        // A gRPC failure has the status 200 too.
        ensure!(bytes >= requests * 1024.0, "the answers are too short to be the backend's");
        Ok(Round { rate: requests / spent, median_microseconds, p99_microseconds })
    }
}

fn pinned(scope: &Scope, core: usize, program: impl AsRef<Path>) -> Command {
    let mut command = scope.command("taskset".as_ref());
    command.args(["--cpu-list", &core.to_string()]).arg(program.as_ref());
    command
}
