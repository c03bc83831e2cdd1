//! Starts the binary, pushes it tables and sends it requests.

use std::net::SocketAddr;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use flaregate_shared::model::path::PathMatch;
use flaregate_shared::proxy::{
    AUTH_TOKEN_VARIABLE, AuthToken, Backend, BackendTarget, Entry, Filter, Host, Match, Rule, Status, Table, Upstream,
};
use flaregate_shared::runtime::install_crypto_provider;
use http::Method;
use reqwest::{RequestBuilder, Response};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

pub const TOKEN: &str = "the plane's token";
pub const HOST: &str = "app.example.com";
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Proxy {
    child: Child,
    pub address: SocketAddr,
    pub access: SocketAddr,
    admin: SocketAddr,
    pub client: reqwest::Client,
}

pub fn token() -> AuthToken {
    AuthToken::new(TOKEN).unwrap()
}

pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flaregate-proxy"));
    for flag in ["--bind-address", "--access-bind-address", "--admin-bind-address"] {
        command.args([flag, "127.0.0.1:0"]);
    }
    command.arg("--log-format=json").env_remove(AUTH_TOKEN_VARIABLE).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

impl Proxy {
    pub async fn start(arguments: &[&str]) -> Self {
        Self::spawn(command().args(arguments).env(AUTH_TOKEN_VARIABLE, format!("{TOKEN}\n"))).await
    }

    pub async fn spawn(command: &mut Command) -> Self {
        install_crypto_provider();
        let mut child = command.spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
        let mut addresses: Vec<SocketAddr> = Vec::new();
        while addresses.len() < 3 {
            let line = soon(log.next_line()).await.unwrap().expect("the proxy ended before it listened");
            let line: Value = serde_json::from_str(&line).expect(&line);
            addresses.extend(line["address"].as_str().map(|address| address.parse::<SocketAddr>().unwrap()));
        }
        tokio::spawn(async move {
            while let Ok(Some(line)) = log.next_line().await {
                eprintln!("{line}");
            }
        });
        let client =
            reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE);
        Self {
            child,
            address: addresses[0],
            access: addresses[1],
            admin: addresses[2],
            client: client.build().unwrap(),
        }
    }

    /// With one worker, so that a test sees one pool.
    pub async fn serving(table: &Table) -> Self {
        let proxy = Self::start(&["--threads=1"]).await;
        proxy.install(table).await;
        proxy
    }

    pub fn admin(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.admin))
    }

    pub async fn push(&self, body: Vec<u8>) -> Response {
        self.admin(Method::PUT, "/config").bearer_auth(token().bearer()).body(body).send().await.unwrap()
    }

    pub async fn install(&self, table: &Table) -> Status {
        self.push(table.encode(&token()).unwrap()).await.error_for_status().unwrap().json().await.unwrap()
    }

    pub async fn is_ready(&self) -> bool {
        self.admin(Method::GET, "/readyz").send().await.unwrap().status().is_success()
    }

    /// Waits for the metrics to hold `line`, after the prefix that they all have.
    pub async fn await_metric(&self, line: &str) {
        let scrape = async || self.admin(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
        until(line, async || scrape().await.contains(&format!("cftunnel_proxy_{line}\n"))).await;
    }

    /// `target` is a path on [`HOST`], or starts with another host.
    pub fn request(&self, method: Method, target: &str) -> RequestBuilder {
        let (host, path) = target.split_at(target.find('/').unwrap());
        let host = if host.is_empty() { HOST } else { host };
        self.client.request(method, format!("http://{}{path}", self.address)).header("host", host)
    }

    pub fn get(&self, target: &str) -> RequestBuilder {
        self.request(Method::GET, target)
    }

    pub async fn status(&self, target: &str) -> u16 {
        status(self.get(target)).await
    }

    /// Opens a connection and writes `request`, whose line feeds become CRLF.
    pub async fn write(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        // A refusal may come before the whole request is written.
        let _ = stream.write_all(request.replace('\n', "\r\n").as_bytes()).await;
        stream
    }

    /// All that comes back until the proxy closes the connection.
    pub async fn raw(&self, request: &str) -> String {
        read_to_end(&mut self.write(request).await).await
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_raw(self.child.id().unwrap().cast_signed()).unwrap(), Signal::TERM).unwrap();
    }

    pub async fn exit(mut self) -> ExitStatus {
        soon(self.child.wait()).await.unwrap()
    }
}

pub async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it never happened")
}

pub async fn until(what: &str, holds: impl AsyncFn() -> bool) {
    let polling = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.expect(what);
}

pub async fn read_through(stream: &mut (impl AsyncRead + Unpin), end: &str) -> String {
    let mut read = Vec::new();
    while !read.ends_with(end.as_bytes()) {
        let byte = soon(stream.read_u8()).await;
        read.push(byte.unwrap_or_else(|_| panic!("no {end:?} in {:?}", String::from_utf8_lossy(&read))));
    }
    String::from_utf8(read).unwrap()
}

/// A reset counts as the end.
pub async fn read_to_end(stream: &mut TcpStream) -> String {
    let mut read = Vec::new();
    let _ = soon(stream.read_to_end(&mut read)).await;
    String::from_utf8(read).unwrap()
}

pub fn upstream(address: SocketAddr) -> Upstream {
    Upstream { host: address.ip().to_string(), port: address.port(), ..Upstream::default() }
}

/// A rule that sends everything to the first upstream.
pub fn forward(filters: Vec<Filter>) -> Rule {
    Rule {
        name: "the rule".into(),
        filters,
        backends: vec![Backend::new(BackendTarget::Upstream(0))],
        ..Rule::default()
    }
}

pub fn prefix(path: &str, rule: usize) -> Entry {
    Entry { matches: Match { path: PathMatch::Prefix(path.into()), ..Match::default() }, rule, ..Entry::default() }
}

pub fn host(name: &str, entries: Vec<Entry>) -> Host {
    Host { hostname: Some(name.into()), isolated: false, entries }
}

/// [`HOST`] with a rule for each prefix.
pub fn table(upstreams: Vec<Upstream>, rules: Vec<(&str, Rule)>) -> Table {
    let entries = rules.iter().enumerate().map(|(position, (path, _))| prefix(path, position)).collect();
    let rules = rules.into_iter().map(|(_, rule)| rule).collect();
    Table { hosts: vec![host(HOST, entries)], rules, upstreams, ..Table::default() }
}

pub fn all_to(upstream: Upstream) -> Table {
    table(vec![upstream], vec![("", forward(Vec::new()))])
}

pub fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}
