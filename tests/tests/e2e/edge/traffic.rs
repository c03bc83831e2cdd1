//! What reaches the origin, and what comes back.

use std::sync::Arc;

use axum::body::Body;
use flaregate_tests::edge::echo;
use flaregate_tests::sandbox::Authority;
use http::{Request, Version};
use http_body_util::BodyExt;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::*;

async fn serves_visitors(mode: Mode) {
    let RunningTunnel { sandbox, edge, visitor, connector: _running } = &RunningTunnel::start(mode).await;

    let seen = visitor.get(&format!("{APP}/a%20b?page=2&q=%2F")).await.unwrap();
    assert_eq!([&seen["name"], &seen["host"], &seen["target"]], ["web", "app.example.com", "/a%20b?page=2&q=%2F"]);
    assert_eq!([&seen["headers"]["x-forwarded-proto"], &seen["headers"]["cf-connecting-ip"]], ["https", "127.0.0.1"]);
    assert_eq!(visitor.status("https://unknown.example.com/").await.unwrap(), 530);
    // cloudflared compares the Host as it is. The proxy ignores its case.
    assert_eq!(
        visitor.status("https://APP.example.com/").await.unwrap(),
        if mode == Mode::Proxied { 200 } else { 404 }
    );

    let upload = vec![b'x'; 3 << 20];
    let echoed = visitor.send(Request::post(APP).body(Body::from(upload.clone())).unwrap()).await.unwrap();
    assert!(echoed.into_body().collect().await.unwrap().to_bytes() == upload);
    for version in [Version::HTTP_11, Version::HTTP_2] {
        let mut call = visitor.converse(APP, version).await.unwrap();
        call.say("one").await.unwrap();
        call.say("two").await.unwrap();
        call.finish().await.unwrap();
    }
    let mut socket = visitor.websocket(APP).await.unwrap();
    socket.write_u32(7).await.unwrap();
    assert_eq!(socket.read_u32().await.unwrap(), 7);

    let to_api = json!({"matches": [{"path": {"value": "/api"}}], "backendRefs": [{"name": "api", "port": 80}]});
    let route = fixture::route_for("api", "app.example.com").set("/spec/rules/0", to_api);
    sandbox.apply([fixture::service().name("api"), route]).await.ok();
    edge.echo(sandbox, "api").await;
    eventually("the new route to serve", async || {
        let seen = visitor.get(&format!("{APP}/api/items")).await?;
        ensure!(seen["name"] == "api", "{seen}");
        Ok(())
    })
    .await;
    assert_eq!(visitor.get(&format!("{APP}/apiary")).await.unwrap()["name"], "web");

    sandbox.delete("HTTPRoute", "web").await;
    answers(visitor, APP, 404).await;
}

#[tokio::test]
async fn visitors_are_served_over_quic() {
    serves_visitors(Mode::Quic).await;
}

#[tokio::test]
async fn visitors_are_served_over_http2() {
    serves_visitors(Mode::Http2).await;
}

#[tokio::test]
async fn visitors_are_served_through_the_proxy() {
    serves_visitors(Mode::Proxied).await;
}

/// An echo origin that speaks HTTP/2 under a certificate for `origin.test`.
async fn tls_origin(authority: &Authority) -> std::net::SocketAddr {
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
    let (acceptor, listener) = (TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(stream) = acceptor.accept(stream).await else { continue };
            let service = TowerToHyperService::new(echo::router("tls".into()));
            let builder = auto::Builder::new(TokioExecutor::new());
            tokio::spawn(builder.serve_connection(TokioIo::new(stream), service).into_owned());
        }
    });
    address
}

async fn reaches_a_tls_origin(mode: Mode) {
    let authority = Authority::new().unwrap();
    let route = |name: &str, server_name: &str| {
        fixture::route_for(name, &format!("{name}.example.com"))
            .set("/spec/rules/0/backendRefs/0/name", "tls")
            .annotation("cfgate.io/origin-protocol", "https")
            .annotation("cfgate.io/origin-http2", "true")
            .annotation("cfgate.io/origin-server-name", server_name)
    };
    let objects = vec![
        fixture::secret().name("ca").set("/stringData", json!({"ca.crt": authority.pem()})),
        fixture::service().name("tls"),
        route("app", "origin.test"),
        route("misnamed", "other.test"),
    ];
    let site =
        RunningTunnel::with(mode.tunnel().spec("{originDefaults: {caPoolSecretRef: {name: ca}}}"), objects).await;
    site.edge.expose(&site.sandbox, "tls", tls_origin(&authority).await).await;

    answers(&site.visitor, APP, 200).await;
    assert_eq!(site.visitor.get(APP).await.unwrap()["version"], "HTTP/2.0");
    answers(&site.visitor, "https://misnamed.example.com", 502).await;

    let mut call = site.visitor.converse(APP, Version::HTTP_2).await.unwrap();
    call.say("hello").await.unwrap();
    let status = call.finish().await.unwrap().and_then(|trailers| trailers.get("grpc-status").cloned());
    assert_eq!(status, (mode != Mode::Quic).then(|| 0.into()));
}

#[tokio::test]
async fn over_quic_a_tls_origin_is_verified_and_its_trailers_are_lost() {
    reaches_a_tls_origin(Mode::Quic).await;
}

#[tokio::test]
async fn over_http2_a_tls_origin_is_verified_and_its_trailers_arrive() {
    reaches_a_tls_origin(Mode::Http2).await;
}

#[tokio::test]
async fn through_the_proxy_a_tls_origin_is_verified_and_its_trailers_arrive() {
    reaches_a_tls_origin(Mode::Proxied).await;
}
