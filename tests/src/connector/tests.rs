//! The connector and the edge together, on loopback.

use std::net::Ipv4Addr;

use axum::body::Body;
use clap::Parser;
use flaregate_shared::runtime::install_crypto_provider;
use http::{Request, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use jiff::{SignedDuration, Timestamp};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::cloudflare::{Account, Cloudflare, Plan, Tunnel};
use crate::sandbox::{Authority, Port, consistently, eventually};

const URL: &str = "http://app.example.com/";

/// A tunnel for `*.example.com` with one connector.
struct World {
    account: Account,
    tunnel: Tunnel,
    edge: Visitor,
    connector: Visitor,
    probes: Visitor,
    stop: CancellationToken,
    running: JoinHandle<()>,
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

async fn plain_origin() -> String {
    let (listener, address) = listen().await;
    tokio::spawn(axum::serve(listener, echo::router("plain".into())).into_future());
    format!("http://{address}")
}

/// Its certificate is for origin.test and 127.0.0.1.
async fn tls_origin(authority: &Authority) -> String {
    let pair = authority.issue("origin.test").unwrap();
    let certificate = CertificateDer::from_pem_slice(pair.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap();
    let builder = ServerConfig::builder_with_provider(Arc::clone(CryptoProvider::get_default().unwrap()));
    let mut config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)
        .unwrap();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let (acceptor, (listener, address)) = (TlsAcceptor::from(Arc::new(config)), listen().await);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(stream) = acceptor.accept(stream).await else { continue };
            let service = TowerToHyperService::new(echo::router("tls".into()));
            let builder = auto::Builder::new(TokioExecutor::new());
            tokio::spawn(builder.serve_connection(TokioIo::new(stream), service).into_owned());
        }
    });
    format!("https://{address}")
}

impl World {
    async fn start(flags: &str) -> Self {
        install_crypto_provider();
        let account = Cloudflare::new().add_account("Acme");
        let (zone, tunnel) = (account.add_zone("example.com", Plan::Pro), account.add_tunnel("t"));
        zone.create_record(
            json!({"type": "CNAME", "name": "*.example.com", "content": tunnel.domain(), "proxied": true}),
        );
        let ((connectors, edge), (visitors, public)) = (listen().await, listen().await);
        tokio::spawn(Edge::new(account.clone(), zone).serve(connectors, visitors));

        let line = format!(
            "cloudflared --no-autoupdate tunnel --no-autoupdate --metrics 127.0.0.1:0 --listen 127.0.0.1:0 \
             --edge {edge} {flags} run --token {}",
            tunnel.token()
        );
        let bound = Connector::bind(Cloudflared::try_parse_from(line.split_whitespace()).unwrap()).await.unwrap();
        let (connector, probes) = (Visitor(bound.address().unwrap()), Visitor(bound.metrics_address().unwrap()));
        let stop = CancellationToken::new();
        let running = tokio::spawn(bound.run(stop.clone().cancelled_owned()));
        eventually("the connector to be ready", async || probes.get("http://probes/ready").await).await;
        Self { account, tunnel, edge: Visitor(public), connector, probes, stop, running }
    }

    fn publish(&self, mut rule: Value) {
        rule["hostname"] = "app.example.com".into();
        self.account.set_tunnel_document(&self.tunnel.id, json!({"ingress": [rule, {"service": "http_status:404"}]}));
    }

    /// Publishes one rule for app.example.com, and waits until it is in force.
    async fn route(&self, service: &str, settings: Value) {
        self.publish(json!({"service": service, "originRequest": settings}));
        let version = self.account.tunnel(&self.tunnel.id).unwrap().version();
        eventually("the document to be in force", async || self.has_version(version).await).await;
    }

    async fn has_version(&self, version: usize) -> Result<()> {
        let config = self.probes.get("http://probes/config").await?;
        ensure!(config["version"] == version, "{config}");
        Ok(())
    }

    async fn wait_until_unready(&self) {
        eventually("the connector to be unready", async || {
            ensure!(self.probes.status("http://probes/ready").await? == 503, "it is ready");
            Ok(())
        })
        .await;
    }

    fn connectors(&self) -> usize {
        self.account.tunnel(&self.tunnel.id).unwrap().connectors().len()
    }
}

#[test]
fn flags_are_taken_only_where_cloudflared_takes_them() {
    let parses = |line: &str| Cloudflared::try_parse_from(format!("c tunnel --edge e:1 {line}").split(' ')).is_ok();
    for line in ["--grace-period 1m run", "--protocol http2 run", "run --protocol quic --token t"] {
        assert!(parses(line), "{line}");
    }
    for line in ["run --metrics 0.0.0.0:1", "run --grace-period 1s", "--token t run", "--protocol h3 run"] {
        assert!(!parses(line), "{line}");
    }
}

#[tokio::test]
async fn a_connector_registers_and_follows_its_document() {
    let world = World::start("").await;
    assert_eq!(world.connectors(), 1);
    assert_eq!(world.probes.get("http://probes/config").await.unwrap()["version"], -1);
    assert_eq!(world.edge.status(URL).await.unwrap(), 503);

    let origin = plain_origin().await;
    world.route(&origin, json!({})).await;
    let seen = world.edge.get("http://app.example.com/a%2Fb/../c?d").await.unwrap();
    assert_eq!([&seen["host"], &seen["target"]], ["app.example.com", "/a%2Fb/../c?d"]);
    assert_eq!(seen["headers"]["cf-connecting-ip"], "127.0.0.1");
    assert_eq!(seen["headers"]["x-forwarded-host"], Value::Null);
    assert_eq!(world.edge.status("http://other.example.com/").await.unwrap(), 404);
    assert_eq!(world.edge.status("http://example.com/").await.unwrap(), 530);

    world.route(&origin, json!({"httpHostHeader": "inner"})).await;
    let seen = world.connector.get(URL).await.unwrap();
    assert_eq!([&seen["host"], &seen["headers"]["x-forwarded-host"]], ["inner", "app.example.com"]);

    let closed = Port::reserve().unwrap();
    world.route(&format!("http://{}", closed.address()), json!({})).await;
    assert_eq!(world.edge.status(URL).await.unwrap(), 502);

    world.account.delete_tunnel(&world.tunnel.id);
    world.wait_until_unready().await;
    assert_eq!(world.probes.status("http://probes/healthcheck").await.unwrap(), 200);
}

#[tokio::test]
async fn a_version_that_cannot_start_leaves_the_previous_one() {
    let world = World::start("").await;
    world.route("http_status:204", json!({})).await;
    world.publish(json!({"service": plain_origin().await, "originRequest": {"caPool": "/no/such/file"}}));
    consistently(5 * HEARTBEAT, "version 1", async || world.has_version(1).await).await;
    assert_eq!(world.edge.status(URL).await.unwrap(), 204);
}

#[tokio::test]
async fn a_websocket_becomes_a_byte_pipe() {
    let world = World::start("").await;
    world.route(&plain_origin().await, json!({})).await;
    let mut stream = tokio::net::TcpStream::connect(world.edge.0).await.unwrap();
    let upgrade = "GET / HTTP/1.1\r\nHost: app.example.com\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    stream.write_all(upgrade.as_bytes()).await.unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }
    assert!(head.starts_with(b"HTTP/1.1 101"));
    stream.write_u32(7).await.unwrap();
    assert_eq!(stream.read_u32().await.unwrap(), 7);
}

#[tokio::test]
async fn an_https_origin_is_verified_as_the_rule_says() {
    let (world, authority) = (World::start("").await, Authority::new().unwrap());
    let (origin, pool) = (tls_origin(&authority).await, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&pool, authority.pem()).unwrap();
    for (settings, status) in [
        (json!({}), 502),
        (json!({"noTLSVerify": true}), 200),
        (json!({"caPool": pool.path()}), 200),
        (json!({"caPool": pool.path(), "originServerName": "origin.test"}), 200),
        (json!({"caPool": pool.path(), "originServerName": "other.test"}), 502),
        (json!({"caPool": pool.path(), "matchSNItoHost": true}), 502),
    ] {
        world.route(&origin, settings.clone()).await;
        assert_eq!(world.edge.status(URL).await.unwrap(), status, "{settings}");
    }
}

#[tokio::test]
async fn trailers_need_the_http2_transport_and_an_http2_origin_over_tls() {
    for (flags, has_tls, has_trailers) in
        [("--protocol http2", true, true), ("--protocol http2", false, false), ("", true, false)]
    {
        let world = World::start(flags).await;
        let origin = if has_tls { tls_origin(&Authority::new().unwrap()).await } else { plain_origin().await };
        world.route(&origin, json!({"http2Origin": true, "noTLSVerify": true})).await;
        assert_eq!(world.edge.get(URL).await.unwrap()["version"], if has_tls { "HTTP/2.0" } else { "HTTP/1.1" });
        let mut call = world.edge.converse(URL, Version::HTTP_2).await.unwrap();
        call.say("ping").await.unwrap();
        assert_eq!(call.finish().await.unwrap().is_some(), has_trailers, "{flags} {origin}");
    }
}

#[tokio::test]
async fn an_access_rule_admits_only_a_valid_token_of_its_audience() {
    let world = World::start("").await;
    world
        .route(&plain_origin().await, json!({"access": {"required": true, "teamName": "acme", "audTag": ["a"]}}))
        .await;
    assert_eq!(world.edge.status(URL).await.unwrap(), 403);
    let (now, hour) = (Timestamp::now(), SignedDuration::from_hours(1));
    for (token, status) in [
        (access::token("acme", "a", now + hour), 200),
        (access::token("acme", "b", now + hour), 403),
        (access::token("acme", "a", now - hour), 502),
        (access::token("other", "a", now + hour), 502),
        (access::token("acme", "a", now + hour) + "x", 502),
    ] {
        let request = Request::get(URL).header(access::HEADER, &token).body(Body::empty()).unwrap();
        assert_eq!(world.edge.send(request).await.unwrap().status(), status, "{token}");
    }
}

#[tokio::test]
async fn a_stopping_connector_leaves_the_edge_and_finishes_its_requests() {
    let world = World::start("--grace-period 3m").await;
    world.route(&plain_origin().await, json!({})).await;
    let mut call = world.edge.converse(URL, Version::HTTP_11).await.unwrap();
    world.stop.cancel();
    world.wait_until_unready().await;
    eventually("the port to close", async || world.connector.status(URL).await.err().context("it answers")).await;
    assert_eq!(world.connectors(), 0);
    assert_eq!(world.edge.status(URL).await.unwrap(), 530);

    call.say("still here").await.unwrap();
    assert!(!world.running.is_finished());
    call.finish().await.unwrap();
    world.running.await.unwrap();
}

#[tokio::test]
async fn the_grace_period_ends_the_drain() {
    let world = World::start("--grace-period 0s").await;
    world.route(&plain_origin().await, json!({})).await;
    let _call = world.edge.converse(URL, Version::HTTP_11).await.unwrap();
    world.stop.cancel();
    eventually("the connector to end", async || world.running.is_finished().then_some(()).context("it runs")).await;
}
