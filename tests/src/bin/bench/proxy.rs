//! The built proxy beside nginx as a keep-alive reverse proxy, in requests per second of CPU.
//!
//! Both are pinned to one core and take turns on it. wrk and the backend, a second nginx, share another core.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use flaregate_tests::sandbox::{Port, Process, Scope, binary, eventually};

use crate::scorecard::Scorecard;
use crate::usage::{cpu_seconds, mebibytes};

const CONNECTIONS: &str = "32";
/// A debug build only shows that the benchmark works.
const ROUNDS: usize = if cfg!(debug_assertions) { 1 } else { 7 };
const MOST_ROUTES: usize = if cfg!(debug_assertions) { 1200 } else { 10_000 };

#[derive(Clone, Copy)]
enum Routes {
    /// A hostname each.
    Hosts(usize),
    /// A prefix each, on one hostname.
    Paths(usize),
}

impl Routes {
    /// The hostname and prefix of each.
    fn each(self) -> impl Iterator<Item = (String, String)> {
        let (Self::Hosts(count) | Self::Paths(count)) = self;
        (0..count).map(move |number| match self {
            Self::Hosts(_) => (format!("app-{number}.example.com"), "/api".to_owned()),
            Self::Paths(_) => ("app.example.com".to_owned(), format!("/api-{number}")),
        })
    }
}

pub async fn run(scorecard: &mut Scorecard) -> Result<()> {
    let bench = Bench::new()?;
    measure(&bench, scorecard).await.map_err(|error| bench.scope.explain(error))
}

async fn measure(bench: &Bench, scorecard: &mut Scorecard) -> Result<()> {
    let body = "x".repeat(1024);
    let answer = |address| format!("server {{ listen {address}; return 200 {body}; }}");
    let backend = bench.nginx("backend", bench.load_core, Routes::Hosts(1), answer).await?;
    let backend = backend.port.address();

    for (name, routes) in [("1 route", Routes::Hosts(1)), ("1,000 routes", Routes::Hosts(1000))] {
        let sites = |address| reverse_proxy(address, routes, backend);
        let nginx = bench.nginx("nginx", bench.proxy_core, routes, sites).await?;
        let proxy = bench.proxy(routes, backend).await?;
        let [ours, theirs, ratio] = bench.compare(&proxy, &nginx)?;
        scorecard.note(&format!("{name}: nginx"), theirs, "requests per CPU-second");
        scorecard.note(&format!("{name}: flaregate-proxy"), ours, "requests per CPU-second");
        scorecard.at_least(&format!("{name}: against nginx"), ratio, "x", 0.75);
        scorecard.at_most(&format!("{name}: peak memory"), mebibytes(proxy.process.id(), "VmHWM")?, "MiB", 24.0);
    }

    let smallest = bench.proxy(Routes::Hosts(1), backend).await?;
    for (kind, routes) in [("hostnames", Routes::Hosts(MOST_ROUTES)), ("prefixes", Routes::Paths(MOST_ROUTES))] {
        let proxy = bench.proxy(routes, backend).await?;
        let [.., ratio] = bench.compare(&proxy, &smallest)?;
        scorecard.at_least(&format!("{MOST_ROUTES} {kind}: against 1 route"), ratio, "x", 0.85);
        scorecard.note(&format!("{MOST_ROUTES} {kind}: peak memory"), mebibytes(proxy.process.id(), "VmHWM")?, "MiB");
    }
    Ok(())
}

struct Bench {
    scope: Scope,
    load_core: usize,
    proxy_core: usize,
}

struct Server {
    process: Process,
    port: Port,
    /// Its wrk script, which asks for every route in turn.
    script: String,
}

impl Bench {
    fn new() -> Result<Self> {
        let scope = Scope::new()?;
        for tool in ["wrk", "nginx", "taskset"] {
            let found = scope.command(tool.as_ref()).arg("-h").output();
            found.with_context(|| format!("{tool} is not on PATH (Debian: apt install wrk nginx-light util-linux)"))?;
        }
        let can_use = |core: &usize| pinned(&scope, *core, "true").output().is_ok_and(|output| output.status.success());
        let [load_core, proxy_core] = (0..256).filter(can_use).take(2).collect::<Vec<_>>()[..] else {
            bail!("this benchmark needs two cores");
        };
        Ok(Self { scope, load_core, proxy_core })
    }

    async fn nginx(
        &self,
        name: &str,
        core: usize,
        routes: Routes,
        sites: impl Fn(SocketAddr) -> String,
    ) -> Result<Server> {
        let port = Port::reserve()?;
        let temporary =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path tmp;"));
        let config = format!(
            "daemon off; master_process off; pid {name}.pid; error_log stderr; events {{ worker_connections 1024; }}
             http {{ access_log off; keepalive_requests 1000000000; server_names_hash_max_size 65536; {} {} }}",
            temporary.join(" "),
            sites(port.address()),
        );
        let mut command = pinned(&self.scope, core, "nginx");
        command
            .args(["-e", "stderr", "-p"])
            .arg(self.scope.folder())
            .arg("-c")
            .arg(self.scope.write("nginx.conf", config)?);
        self.start(name, &mut command, port, routes).await
    }

    async fn proxy(&self, routes: Routes, backend: SocketAddr) -> Result<Server> {
        let port = Port::reserve()?;
        let mut command = pinned(&self.scope, self.proxy_core, binary("flaregate-proxy")?);
        command.args([
            "--bind-address",
            &port.address().to_string(),
            "--admin-bind-address=127.0.0.1:0",
            "--manifests",
        ]);
        command.arg(self.scope.write("routes.yaml", manifests(routes, backend))?);
        self.start("flaregate-proxy", &mut command, port, routes).await
    }

    async fn start(&self, name: &str, command: &mut Command, port: Port, routes: Routes) -> Result<Server> {
        let process = self.scope.spawn(name, command)?;
        eventually(&format!("{name} to listen"), async || match process.exit_status() {
            Some(status) => Ok(Err(anyhow::anyhow!("{name} ended ({status})"))),
            None => Ok(Ok(tokio::net::TcpStream::connect(port.address()).await?)),
        })
        .await?;
        Ok(Server { process, port, script: script(routes) })
    }

    /// The median rate of each, and the median of their ratios in rounds that lie side by side.
    fn compare(&self, first: &Server, second: &Server) -> Result<[f64; 3]> {
        let round = |duration| Ok([self.rate(first, duration)?, self.rate(second, duration)?]);
        round("1s")?;
        let rounds = (0..ROUNDS).map(|_| round("2s")).collect::<Result<Vec<_>>>()?;
        let median = |figure: fn(&[f64; 2]) -> f64| {
            let mut figures: Vec<f64> = rounds.iter().map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures[ROUNDS / 2]
        };
        Ok([median(|[first, _]| *first), median(|[_, second]| *second), median(|[first, second]| first / second)])
    }

    /// Requests per second of the server's CPU, in user space and in the kernel.
    fn rate(&self, server: &Server, duration: &str) -> Result<f64> {
        let mut wrk = pinned(&self.scope, self.load_core, "wrk");
        wrk.args(["--threads", "1", "--connections", CONNECTIONS, "--duration", duration, "--script"]);
        wrk.arg(self.scope.write("wrk.lua", &server.script)?).arg(format!("http://{}/", server.port.address()));
        let before = cpu_seconds(server.process.id())?;
        let output = wrk.output()?;
        let spent = cpu_seconds(server.process.id())? - before;

        let report = String::from_utf8_lossy(&output.stdout);
        let has_failures = report.contains("Non-2xx") || report.contains("Socket errors");
        ensure!(output.status.success() && !has_failures, "{report}{}", String::from_utf8_lossy(&output.stderr));
        let requests = report.lines().find_map(|line| line.split_once(" requests in "));
        Ok(requests.context("wrk gave no count")?.0.trim().parse::<f64>()? / spent)
    }
}

fn pinned(scope: &Scope, core: usize, program: impl AsRef<Path>) -> Command {
    let mut command = scope.command("taskset".as_ref());
    command.args(["--cpu-list", &core.to_string()]).arg(program.as_ref());
    command
}

/// With the headers that the edge and cloudflared add.
fn script(routes: Routes) -> String {
    let targets: String =
        routes.each().map(|(host, prefix)| format!("{{'{host}', '{prefix}/items?page=2'}},\n")).collect();
    format!(
        "local targets, requests, turn = {{{targets}}}, {{}}, 0
         function init()
           for number, target in ipairs(targets) do
             requests[number] = wrk.format('GET', target[2], {{
               Host = target[1], Connection = 'keep-alive', Accept = '*/*', ['Accept-Encoding'] = 'gzip, br',
               ['User-Agent'] = 'wrk', ['Cf-Connecting-Ip'] = '192.0.2.1', ['Cf-Ray'] = '0123456789abcdef-AMS',
               ['X-Forwarded-For'] = '192.0.2.1', ['X-Forwarded-Proto'] = 'https',
             }})
           end
         end
         function request()
           turn = turn % #requests + 1
           return requests[turn]
         end"
    )
}

fn reverse_proxy(address: SocketAddr, routes: Routes, backend: SocketAddr) -> String {
    let sites = routes.each().map(|(host, prefix)| {
        format!(
            "server {{ listen {address}; server_name {host}; location {prefix} {{ proxy_pass http://backend; }} }}\n"
        )
    });
    format!(
        "upstream backend {{ server {backend}; keepalive 64; keepalive_requests 1000000000; }}
         proxy_http_version 1.1; proxy_set_header Connection ''; proxy_set_header Host $http_host; {}",
        sites.collect::<String>()
    )
}

fn manifests(routes: Routes, backend: SocketAddr) -> String {
    let platform = format!(
        "apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: edge}}
spec: {{gatewayClassName: any, listeners: [{{name: http, port: 80, protocol: HTTP}}]}}
---
apiVersion: cf.k8s.lex.la/v1alpha1
kind: ExternalBackend
metadata: {{name: origin}}
spec: {{scheme: http, host: {}, port: {}}}
",
        backend.ip(),
        backend.port()
    );
    let routes = routes.each().enumerate().map(|(number, (host, prefix))| {
        format!(
            "---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: route-{number}}}
spec:
  parentRefs: [{{name: edge}}]
  hostnames: [{host}]
  rules:
  - matches: [{{path: {{type: PathPrefix, value: {prefix}}}}}]
    backendRefs: [{{group: cf.k8s.lex.la, kind: ExternalBackend, name: origin}}]
"
        )
    });
    platform + &routes.collect::<String>()
}
