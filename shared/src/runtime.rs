//! What every flaregate process does: logging, health and metrics endpoints, and stopping on a signal.

use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str;
use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

pub use crate::model::duration::parse as parse_duration;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(clap::Args, Clone, Debug)]
pub struct ProcessArgs {
    /// Where /healthz and /readyz are served, as host:port or :port
    #[arg(long, global = true, value_name = "ADDRESS", default_value = ":8081")]
    pub health_probe_bind_address: BindAddress,

    /// Where /metrics is served, as host:port or :port; 0 turns it off
    #[arg(long, global = true, value_name = "ADDRESS", default_value = ":8080")]
    pub metrics_bind_address: BindAddress,

    #[command(flatten)]
    pub log: LogArgs,
}

#[derive(clap::Args, Clone, Debug)]
pub struct LogArgs {
    /// How log lines are written, to standard error
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    /// The least important lines to log: error, warn, info or debug
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum LogFormat {
    Text,
    Json,
}

impl LogArgs {
    /// Sets up logging and TLS. Call it first in `main`.
    pub fn init(&self) {
        install_crypto_provider();
        // Libraries stay at warnings: below that they log requests and bodies, which may hold tokens.
        let filter = EnvFilter::new(format!("{},flaregate={}", self.log_level.min(LevelFilter::WARN), self.log_level));
        let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
        match self.log_format {
            LogFormat::Text => logger.with_ansi(io::stderr().is_terminal()).with_target(false).init(),
            LogFormat::Json => logger.json().flatten_event(true).with_span_list(false).init(),
        }
    }
}

impl ProcessArgs {
    /// Sets up logging and TLS. Call it first in `main`.
    pub fn init(&self) {
        self.log.init();
    }

    /// Serves the health and metrics endpoints in the background, for as long as the process lives.
    pub async fn serve(
        &self,
        registry: Registry,
        is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
    ) -> Result<(), BindError> {
        for (flag, address, router) in [
            ("--health-probe-bind-address", &self.health_probe_bind_address, health_routes(is_ready)),
            ("--metrics-bind-address", &self.metrics_bind_address, metrics_routes(registry)),
        ] {
            if *address != BindAddress::Off {
                tokio::spawn(axum::serve(address.bind(flag).await?, router).into_future());
            }
        }
        Ok(())
    }
}

/// `/healthz` and `/readyz`.
pub fn health_routes(is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static) -> Router {
    let readiness = async move || {
        if is_ready() { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
    };
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness))
}

/// `/metrics`.
pub fn metrics_routes(registry: Registry) -> Router {
    let registry = Arc::new(registry);
    let scrape = async move || {
        let mut text = String::new();
        let encoded = prometheus_client::encoding::text::encode(&mut text, &registry);
        encoded.map(|()| ([(header::CONTENT_TYPE, OPEN_METRICS)], text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    Router::new().route("/metrics", get(scrape))
}

/// Chooses the cryptography behind rustls. Calling it again changes nothing.
pub fn install_crypto_provider() {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds without CMake and links statically"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

#[derive(Clone, Debug, PartialEq, strum::Display)]
pub enum BindAddress {
    #[strum(to_string = "0")]
    Off,
    #[strum(to_string = ":{0}")]
    AllInterfaces(u16),
    #[strum(to_string = "{0}:{1}")]
    Host(String, u16),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address} ({flag})")]
pub struct BindError {
    flag: &'static str,
    address: BindAddress,
    source: io::Error,
}

impl BindAddress {
    /// Listens. `flag` is the one that gave the address, for the error to name.
    pub async fn bind(&self, flag: &'static str) -> Result<TcpListener, BindError> {
        let listener = match self {
            Self::Off => Err(io::Error::other("this listener cannot be turned off")),
            // The first serves both families; the second is for hosts without IPv6.
            Self::AllInterfaces(port) => {
                let any =
                    [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()].map(|ip| SocketAddr::new(ip, *port));
                TcpListener::bind(any.as_slice()).await
            }
            Self::Host(..) => TcpListener::bind(self.to_string()).await,
        };
        listener.map_err(|source| BindError { flag, address: self.clone(), source })
    }
}

impl str::FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.rsplit_once(':').map(|(host, port)| (host, port.parse())) {
            None if text == "0" => Ok(Self::Off),
            Some(("", Ok(port))) => Ok(Self::AllInterfaces(port)),
            Some((host, Ok(port))) => Ok(Self::Host(host.to_owned(), port)),
            _ => Err("expected host:port or :port"),
        }
    }
}

/// Starts listening for SIGTERM and SIGINT at once, and gives a future that ends with the first.
pub fn shutdown_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
