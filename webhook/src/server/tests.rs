use std::net::SocketAddr;

use axum::routing::post;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::*;

/// A server whose one endpoint answers with the length of the body.
struct Running {
    address: SocketAddr,
    connector: TlsConnector,
    headers_seen: Arc<Notify>,
    leaving: CancellationToken,
    task: JoinHandle<()>,
}

impl Running {
    async fn start(shutdown_delay: Duration) -> Self {
        let pair = certificate::tests::pair(2060);
        let certificate = Arc::new(certificate::tests::load(tempfile::tempdir().unwrap().path(), &pair).unwrap());
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(pair.0.as_bytes()).unwrap()).unwrap();
        let client = rustls::ClientConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone());
        let client = client.with_safe_default_protocol_versions().unwrap();
        let client = client.with_root_certificates(roots).with_no_client_auth();

        let headers_seen = Arc::new(Notify::new());
        let notify = headers_seen.clone();
        let router = Router::new().route("/", post(async |body: BoundedBody| body.bytes.len().to_string())).layer(
            axum::middleware::map_request(move |request: axum::extract::Request| {
                notify.notify_one();
                async { request }
            }),
        );
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let leaving = CancellationToken::new();
        let task = tokio::spawn(Server { listener, certificate, router, shutdown_delay }.run(leaving.clone()));
        Self { address, connector: Arc::new(client).into(), headers_seen, leaving, task }
    }

    async fn send(&self, text: &str) -> TlsStream<TcpStream> {
        let stream = TcpStream::connect(self.address).await.unwrap();
        let mut stream = self.connector.connect(ServerName::try_from("localhost").unwrap(), stream).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }
}

/// Everything that the server writes until it closes the connection.
async fn answer(mut stream: impl AsyncReadExt + Unpin) -> String {
    let mut bytes = Vec::new();
    let _closed_uncleanly = timeout(Duration::from_secs(60), stream.read_to_end(&mut bytes)).await.unwrap();
    String::from_utf8(bytes).unwrap()
}

#[tokio::test]
async fn an_oversized_request_is_refused_before_its_body_is_sent() {
    let server = Running::start(Duration::ZERO).await;
    let answer = answer(server.send("POST / HTTP/1.1\r\ncontent-length: 8000000\r\n\r\n").await).await;
    assert!(answer.starts_with("HTTP/1.1 413") && answer.ends_with("at most 7 MiB\n"), "{answer}");
}

#[tokio::test]
async fn a_large_request_within_the_limit_is_read() {
    let server = Running::start(Duration::ZERO).await;
    let head = "POST / HTTP/1.1\r\nconnection: close\r\ncontent-length: 1000000\r\n\r\n";
    assert!(answer(server.send(&format!("{head}{}", " ".repeat(1_000_000))).await).await.ends_with("1000000"));
}

#[tokio::test]
async fn stalled_clients_are_cut_off_and_hold_nobody_up() {
    let server = Running::start(Duration::ZERO).await;
    let in_handshake = TcpStream::connect(server.address).await.unwrap();
    let in_headers = server.send("POST / HTTP/1.1\r\n").await;
    let in_body = server.send("POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\n{").await;

    let prompt = server.send("POST / HTTP/1.1\r\nconnection: close\r\ncontent-length: 2\r\n\r\n{}").await;
    assert!(answer(prompt).await.starts_with("HTTP/1.1 200"));

    assert_eq!(answer(in_handshake).await, "");
    assert_eq!(answer(in_headers).await, "");
    assert!(answer(in_body).await.starts_with("HTTP/1.1 408"));
}

#[tokio::test]
async fn a_leaving_server_answers_and_asks_the_client_to_reconnect() {
    let server = Running::start(Duration::from_secs(600)).await;
    server.leaving.cancel();
    let answer = answer(server.send("POST / HTTP/1.1\r\ncontent-length: 2\r\n\r\n{}").await).await;
    assert!(answer.starts_with("HTTP/1.1 200") && answer.contains("connection: close"), "{answer}");
}

#[tokio::test]
async fn a_request_in_flight_is_finished_after_the_listener_has_closed() {
    let server = Running::start(Duration::ZERO).await;
    let mut stream = server.send("POST / HTTP/1.1\r\ncontent-length: 2\r\n\r\n{").await;
    server.headers_seen.notified().await;
    server.leaving.cancel();
    while TcpStream::connect(server.address).await.is_ok() {
        sleep(Duration::from_millis(10)).await;
    }

    stream.write_all(b"}").await.unwrap();
    assert!(answer(stream).await.starts_with("HTTP/1.1 200"));
    server.task.await.unwrap();
}
