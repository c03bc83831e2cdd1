//! flaregate installed on a real API server, with no Docker and no Cloudflare account.
//!
//! ```text
//! let sandbox = Sandbox::start().await;
//! sandbox.apply(fixture::standard()).await.ok();
//! sandbox.roll_out("t-cloudflared").await;
//! sandbox.wait_until_ready("CloudflareTunnel", "t").await;
//! let record = eventually("the CNAME", async || {
//!     sandbox.zone.record("CNAME", "app.example.com").context("there is none")
//! })
//! .await;
//!
//! let bad = fixture::dns().spec("{tunnelRef: null}");
//! sandbox.apply(bad).await.refused_with(&["spec.tunnelRef"]);
//! ```
//!
//! A [`Sandbox`] has all the methods of its [`Cluster`]. They panic on failure, and any panic prints the end of each
//! process's log; `SANDBOX_LOG_LINES` sets how much. The binaries are those of the last `cargo build --workspace`.
//! Only a few clusters run at once, so a test should hold one at a time.
#![expect(clippy::panic, reason = "a sandbox that does not work fails the test that uses it")]

mod builder;
mod cluster;
mod component;
mod disposable;
pub mod fixture;
mod manifest;
mod objects;
mod output;
mod pki;
mod plugin;
mod port;
mod process;
mod relay;
mod release;
mod seed;
mod tools;
mod wait;

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::Value;

pub use self::builder::{Builder, example_cloudflare};
pub use self::cluster::Cluster;
pub use self::component::Component;
pub use self::disposable::Forward;
pub use self::manifest::{Manifest, Yaml};
pub use self::objects::condition;
pub use self::output::Output;
pub use self::pki::{Authority, KeyAndCertificate};
pub use self::port::Port;
pub use self::process::{Process, Scope};
pub use self::relay::Relay;
pub(crate) use self::release::{items, text};
pub(crate) use self::seed::gateway_api_crds;
pub(crate) use self::tools::openssh;
pub use self::tools::{Tools, binary, edge_programs, repository};
pub(crate) use self::wait::until_ready;
pub use self::wait::{consistently, eventually, eventually_within};
use crate::cloudflare::{Account, Cloudflare, Server, Zone};

/// The Helm release's name.
pub const RELEASE: &str = "flaregate";
/// The release's namespace, and by default the installation namespace.
pub const NAMESPACE: &str = "flaregate-system";
/// The stand-in's account. The examples use it too.
pub const ACCOUNT_ID: &str = "0123456789abcdef0123456789abcdef";
pub const ACCOUNT_NAME: &str = "Example";
/// A token with every permission on that account. The examples use it too.
pub const API_TOKEN: &str = "replace-with-your-cloudflare-api-token-0";
/// The account's zone.
pub const ZONE: &str = "example.com";

/// A cluster with the chart installed, its two binaries, and a Cloudflare stand-in.
pub struct Sandbox {
    operator: Component,
    webhook: Option<Component>,
    webhook_port: Port,
    cluster: Arc<Cluster>,
    values: Mutex<Vec<Value>>,
    cloudflare_server: Server,
    pub cloudflare: Cloudflare,
    pub account: Account,
    /// example.com, on a plan with room for 3,500 records.
    pub zone: Zone,
}

impl Sandbox {
    /// The chart's defaults, with the operator and the webhook running and ready.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    pub fn builder() -> Builder {
        Builder::default()
    }

    pub fn operator(&self) -> &Component {
        &self.operator
    }

    #[track_caller]
    pub fn webhook(&self) -> &Component {
        self.webhook.as_ref().context("this sandbox has no webhook").or_panic()
    }

    /// Another replica of the operator, with the first one's flags. It is not started, and it ends when dropped.
    pub fn another_operator(&self) -> Component {
        self.operator.replica().or_panic()
    }

    /// The value of `--cloudflare-api-url`.
    pub fn cloudflare_url(&self) -> String {
        self.cloudflare_server.url()
    }

    pub fn cloudflare_address(&self) -> SocketAddr {
        self.cloudflare_server.address()
    }

    /// Where the webhook serves TLS. Its certificate is valid for this address as well.
    pub fn webhook_address(&self) -> SocketAddr {
        self.webhook_port.address()
    }

    /// Posts to the webhook on a new connection, past the API server.
    pub async fn post_to_webhook(&self, path: &str, body: String) -> reqwest::Result<reqwest::Response> {
        let authority = reqwest::Certificate::from_pem(self.authority().pem().as_bytes())?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).tls_info(true).build()?;
        client.post(format!("https://{}{path}", self.webhook_address())).body(body).send().await
    }

    /// The certificate file and the key file that the webhook watches.
    pub fn webhook_tls_files(&self) -> (PathBuf, PathBuf) {
        let file = |flag| self.webhook().flag(flag).with_context(|| format!("the webhook has no {flag}")).or_panic();
        (file("--tls-cert-file").into(), file("--tls-key-file").into())
    }

    /// A renewed pair from the same CA, not yet written anywhere.
    pub async fn issue_webhook_certificate(&self) -> KeyAndCertificate {
        let deployment = self.deployment_of("webhook").await.or_panic();
        self.authority().issue(&release::service_host(&deployment)).or_panic()
    }

    /// `helm upgrade` with `values` over the earlier ones. Mounted ConfigMaps follow; the processes keep their flags.
    pub async fn upgrade(&self, values: Value) -> Output {
        let layers = [self.values.lock().clone(), vec![values]].concat();
        let output = self.helm_release("upgrade", &layers).await;
        if output.success {
            *self.values.lock() = layers;
            if let Ok(deployment) = self.deployment_of("webhook").await {
                self.mount_volumes(&deployment, None).await.or_panic();
            }
        }
        output
    }
}

impl Deref for Sandbox {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

/// `unwrap` that prints an error's causes as text.
pub(crate) trait OrPanic<T> {
    fn or_panic(self) -> T;
}

impl<T, E: Into<anyhow::Error>> OrPanic<T> for Result<T, E> {
    #[track_caller]
    fn or_panic(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("{:#}", error.into()),
        }
    }
}
