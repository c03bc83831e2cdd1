//! The real cloudflared, connected to the mock of Cloudflare's edge in `tests/edge`.
//!
//! ```text
//! let edge = Edge::beside(&sandbox).await;
//! edge.echo(&sandbox, "web").await;                              // an origin behind the Service default/web
//! let connector = edge.run_pod(&sandbox, "t-cloudflared").await; // as the operator rendered it
//! let seen = edge.visitor().get("https://app.example.com/").await?;
//! let member = edge.visitor().with_jwt(&edge.jwt(&app.aud).await);
//! connector.stop().await;
//! ```
//!
//! Each pod has a network namespace of its own with no way out, which takes Linux and user namespaces. Like the
//! sandbox's, these methods panic on failure, and a panic prints the end of each log. [`BareConnector`] needs no cluster.

mod bare;
mod connector;
pub mod echo;
mod kubelet;
mod origins;
pub mod registry;
mod ssh;
mod visitor;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use anyhow::{Context, Result, ensure};
use flaregate_shared::runtime::install_crypto_provider;
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

pub use self::bare::BareConnector;
pub use self::connector::{Connector, check_namespaces};
use self::origins::Origins;
pub use self::ssh::Ssh;
pub use self::visitor::{Conversation, Visitor};
use crate::cloudflare::{Account, Zone};
use crate::sandbox::{OrPanic, Output, Port, Process, Sandbox, Scope, edge_programs, until_ready};

/// A running edge for one account and one of its zones. It lives as long as its clones and its connectors.
#[derive(Clone)]
pub struct Edge(Arc<Running>);

struct Running {
    process: Process,
    _registry: AbortOnDropHandle<std::io::Result<()>>,
    origins: Origins,
    scope: Scope,
    programs: PathBuf,
    account: Account,
    visitor: Visitor,
    visitors: Port,
    control: Port,
    http: reqwest::Client,
    pods: AtomicUsize,
}

impl Edge {
    pub async fn beside(sandbox: &Sandbox) -> Self {
        Self::start(&sandbox.account, &sandbox.zone).await.or_panic()
    }

    pub async fn start(account: &Account, zone: &Zone) -> Result<Self> {
        install_crypto_provider();
        check_namespaces().await?;
        let (programs, scope) = (edge_programs().await?, Scope::new()?);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (registry_address, visitors, control) = (listener.local_addr()?, Port::reserve()?, Port::reserve()?);
        let registry = axum::serve(listener, registry::router(account.clone(), zone.clone()));
        let registry = AbortOnDropHandle::new(tokio::spawn(registry.into_future()));

        let edge = |args: &[&str]| {
            let mut command = scope.command(&programs.join("edge"));
            command.current_dir(scope.folder()).args(args);
            command
        };
        Output::of(edge(&["certificate", "."]), "").await?.into_result()?;
        let mut serve = edge(&["serve", "-certificate=.", "-pods=edge.sock"]);
        serve.arg(format!("-registry=http://{registry_address}"));
        serve.arg(format!("-visitors={}", visitors.address())).arg(format!("-control={}", control.address()));
        let process = scope.spawn("edge", &mut serve)?;
        let listening = async || Ok(TcpStream::connect(visitors.address()).await.map(drop)?);
        until_ready("the edge", &process, listening).await.map_err(|error| scope.explain(error))?;

        let edge = Self(Arc::new(Running {
            process,
            _registry: registry,
            origins: Origins::new(&scope)?,
            scope,
            programs,
            account: account.clone(),
            visitor: Visitor::new(visitors.address()),
            visitors,
            control,
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?,
            pods: AtomicUsize::new(0),
        }));
        edge.set_access_keys_reachable(true);
        Ok(edge)
    }

    /// Where visitors connect, in HTTP/1.1 or cleartext HTTP/2. It stands for port 443.
    pub fn address(&self) -> SocketAddr {
        self.0.visitors.address()
    }

    pub fn pid(&self) -> u32 {
        self.0.process.id()
    }

    pub fn visitor(&self) -> Visitor {
        self.0.visitor.clone()
    }

    /// A connection to a private address, as an enrolled device makes it.
    pub async fn dial_private(&self, address: SocketAddr) -> Result<TcpStream> {
        let mut stream = TcpStream::connect(self.0.control.address()).await?;
        stream.write_all(format!("GET /flows/{address} HTTP/1.1\r\nHost: edge\r\n\r\n").as_bytes()).await?;
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(stream.read_u8().await?);
        }
        ensure!(head.starts_with(b"HTTP/1.1 101"), "{}", String::from_utf8_lossy(&head));
        Ok(stream)
    }

    /// What Access gives a visitor whom the application with this `aud` has admitted. It is valid for a day.
    pub async fn jwt(&self, audience: &str) -> String {
        self.sign(self.claims(audience)).await
    }

    /// The claims of [`Self::jwt`], to alter and [`sign`](Self::sign).
    pub fn claims(&self, audience: &str) -> Value {
        let now = Timestamp::now().as_second();
        json!({"iss": format!("https://{}", self.team_domain()), "aud": [audience], "iat": now, "exp": now + 86_400})
    }

    /// A JWT with the team's RS256 signature.
    pub async fn sign(&self, claims: Value) -> String {
        let token = self.control(Method::POST, "/token", claims.to_string()).await.or_panic();
        serde_json::from_value(token).or_panic()
    }

    /// Whether pods can look up `TEAM.cloudflareaccess.com`, where the keys are. At first they can.
    pub fn set_access_keys_reachable(&self, is_reachable: bool) {
        let address = is_reachable.then_some(Ipv4Addr::LOCALHOST);
        self.0.origins.set_name(&self.0.scope, &self.team_domain(), address).or_panic();
    }

    fn team_domain(&self) -> String {
        format!("{}.cloudflareaccess.com", self.0.account.team_name())
    }

    async fn control(&self, method: Method, path: &str, body: String) -> Result<Value> {
        let url = format!("http://{}{path}", self.0.control.address());
        let response = self.0.http.request(method, url).body(body).send().await.context("calling the edge")?;
        ensure!(response.status().is_success(), "{}", response.text().await?.trim());
        Ok(response.json().await?)
    }
}
