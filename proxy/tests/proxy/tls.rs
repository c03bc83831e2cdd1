//! TLS towards backends.

use std::sync::Arc;

use flaregate_shared::proxy::{ClientCertificate, PrivateKey, Protocol, Roots, SubjectAltName, Tls, Upstream};
use flaregate_shared::runtime::install_crypto_provider;
use http::Version;
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, IsCa, KeyPair, SanType};
use rustls::crypto::CryptoProvider;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::backend::Server;
use crate::harness::*;

const NAME: &str = "backend.example.com";
const URI: &str = "spiffe://example.com/backend";

type Authority = CertifiedIssuer<'static, KeyPair>;

fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::new([NAME.to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

fn authority() -> Authority {
    CertifiedIssuer::self_signed(authority_params(), KeyPair::generate().unwrap()).unwrap()
}

fn issue(authority: &Authority) -> (Certificate, KeyPair) {
    let (mut params, key) = (CertificateParams::new([NAME.to_owned()]).unwrap(), KeyPair::generate().unwrap());
    params.subject_alt_names.push(SanType::URI(URI.try_into().unwrap()));
    (params.signed_by(&key, authority).unwrap(), key)
}

async fn serve(identity: (Certificate, KeyPair), clients: Option<&Authority>) -> Server {
    Server::answering(Some(acceptor(identity, clients)), |_| 200).await
}

fn acceptor((certificate, key): (Certificate, KeyPair), clients: Option<&Authority>) -> TlsAcceptor {
    install_crypto_provider();
    let provider = CryptoProvider::get_default().unwrap();
    let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |authority| {
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
    });
    let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions().unwrap();
    let (chain, key) = (vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
    let mut config = builder.with_client_cert_verifier(verifier).with_single_cert(chain, key).unwrap();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    TlsAcceptor::from(Arc::new(config))
}

fn trusting(pem: String) -> Tls {
    Tls { server_name: Some(NAME.into()), roots: Roots::Pem(pem), ..Tls::default() }
}

fn secured(server: &Server, tls: Tls) -> Upstream {
    Upstream { tls: Some(tls), ..upstream(server.address) }
}

#[tokio::test]
async fn a_backend_must_chain_to_the_roots_and_hold_a_wanted_name() {
    let (ours, other) = (authority(), authority());
    let server = serve(issue(&ours), None).await;
    let named = |server_name: &str, subject_alt_names| Tls {
        server_name: Some(server_name.into()),
        subject_alt_names,
        ..trusting(ours.pem())
    };
    let (hostname, uri) =
        (|name: &str| SubjectAltName::Hostname(name.into()), |uri: &str| SubjectAltName::Uri(uri.into()));
    let proxy = Proxy::start(&["--threads=1"]).await;
    for (tls, expected) in [
        (trusting(other.pem() + &ours.pem()), 200),
        (trusting(other.pem()), 502),
        (trusting("no certificate".into()), 502),
        (named("other.example.com", vec![]), 502),
        (named("other.example.com", vec![hostname(NAME)]), 200),
        (named("other.example.com", vec![hostname("a.example.com"), uri(URI)]), 200),
        (named(NAME, vec![uri("spiffe://example.com/other")]), 502),
        (Tls { roots: Roots::Unverified, ..Tls::default() }, 200),
        (Tls { roots: Roots::System, ..named(NAME, vec![]) }, 502),
    ] {
        proxy.install(&all_to(secured(&server, tls.clone()))).await;
        assert_eq!(proxy.status("/").await, expected, "{tls:?}");
    }
    proxy.await_metric(r#"backend_errors_total{hostname="app.example.com",reason="tls"} 5"#).await;
}

#[tokio::test]
async fn the_handshake_settles_the_protocol_only_where_the_table_leaves_it_open() {
    let authority = authority();
    let server = serve(issue(&authority), None).await;
    let proxy = Proxy::start(&[]).await;
    for (protocol, version) in [(Protocol::Http1, Version::HTTP_11), (Protocol::Negotiated, Version::HTTP_2)] {
        proxy.install(&all_to(Upstream { protocol, ..secured(&server, trusting(authority.pem())) })).await;
        assert_eq!((proxy.status("/").await, server.last().version()), (200, version));
    }
}

#[tokio::test]
async fn a_backend_may_present_a_trusted_root_itself_while_that_is_valid() {
    let proxy = Proxy::start(&[]).await;
    for (last_year, is_trusted, expected) in [(4000, true, 200), (4000, false, 502), (2001, true, 502)] {
        let (mut params, key) = (authority_params(), KeyPair::generate().unwrap());
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let certificate = params.self_signed(&key).unwrap();
        let tls = trusting(if is_trusted { certificate.pem() } else { authority().pem() });
        proxy.install(&all_to(secured(&serve((certificate, key), None).await, tls))).await;
        assert_eq!(proxy.status("/").await, expected);
    }
}

#[tokio::test]
async fn a_client_certificate_arrives_sealed_and_is_presented() {
    let authority = authority();
    let server = serve(issue(&authority), Some(&authority)).await;
    let mut table = all_to(secured(&server, trusting(authority.pem())));
    let proxy = Proxy::serving(&table).await;
    assert_eq!(proxy.status("/").await, 502);

    let (certificate, key) = issue(&authority);
    table.client_certificates =
        vec![ClientCertificate { chain: certificate.pem(), key: PrivateKey::Clear(key.serialize_pem()) }];
    table.upstreams[0].tls.as_mut().unwrap().client_certificate = Some(0);
    assert_eq!(proxy.install(&table).await.faults, [""; 0]);
    assert_eq!(proxy.status("/").await, 200);
}

#[tokio::test]
async fn a_close_that_tls_does_not_announce_ends_a_response_only_if_it_has_no_length() {
    let (authority, listener) = (authority(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let backend = Upstream { tls: Some(trusting(authority.pem())), ..upstream(listener.local_addr().unwrap()) };
    let (proxy, acceptor) = (Proxy::serving(&all_to(backend)).await, acceptor(issue(&authority), None));
    for (length, expected) in [("", Some("hello")), ("Content-Length: 9\r\n", None)] {
        let answer = async {
            let mut stream = acceptor.accept(listener.accept().await.unwrap().0).await.unwrap();
            read_through(&mut stream, "\r\n\r\n").await;
            stream.write_all(format!("HTTP/1.0 200 OK\r\n{length}\r\nhello").as_bytes()).await.unwrap();
            stream.flush().await.unwrap();
        };
        let (response, ()) = tokio::join!(proxy.get("/").send(), answer);
        assert_eq!(response.unwrap().text().await.ok().as_deref(), expected);
    }
}
