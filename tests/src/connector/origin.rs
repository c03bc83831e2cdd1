//! How cloudflared reaches the origin of a rule: the connection, its TLS, and the headers that change.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::body::Body;
use http::header::{CONNECTION, HOST, SEC_WEBSOCKET_VERSION, UPGRADE};
use http::uri::Authority;
use http::{HeaderValue, Request, Response};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use serde::Deserialize;
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_util::task::TaskTracker;

use super::relay::{self, Stream, Wire};
use crate::cloudflare::cloudflared::{Rule, Service};

pub(super) struct Origin {
    service: Service,
    settings: Settings,
    tls: ClientConfig,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    connect_timeout: Option<u64>,
    http_host_header: String,
    origin_server_name: String,
    ca_pool: String,
    http2_origin: bool,
    #[serde(rename = "noTLSVerify")]
    no_tls_verify: bool,
    #[serde(rename = "matchSNItoHost")]
    match_sni_to_host: bool,
}

impl Origin {
    pub fn of(rule: &Rule) -> Result<Self> {
        let settings = Settings::deserialize(&rule.origin_request)?;
        let mut roots = RootCertStore::empty();
        if rule.forwards() && !settings.ca_pool.is_empty() {
            let pool = CertificateDer::pem_file_iter(&settings.ca_pool).context("reading caPool")?;
            roots.add_parsable_certificates(pool.flatten());
        }
        let provider = CryptoProvider::get_default().context("no crypto provider is installed")?;
        let builder =
            ClientConfig::builder_with_provider(Arc::clone(provider)).with_safe_default_protocol_versions()?;
        let mut tls = builder.with_root_certificates(roots).with_no_client_auth();
        if settings.no_tls_verify {
            tls.dangerous().set_certificate_verifier(Arc::new(AnyCertificate(Arc::clone(provider))));
        }
        Ok(Self { service: rule.target.clone(), settings, tls })
    }

    pub async fn send(&self, mut request: Request<Body>, pipes: &TaskTracker) -> Result<Response<Body>> {
        let is_websocket = relay::is_websocket(&request);
        let public_host = HeaderValue::try_from(relay::host(&request))?;
        let headers = request.headers_mut();
        headers.insert(CONNECTION, HeaderValue::from_static(if is_websocket { "Upgrade" } else { "keep-alive" }));
        if is_websocket {
            headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
            headers.insert(SEC_WEBSOCKET_VERSION, HeaderValue::from_static("13"));
        }
        let is_network = matches!(self.service, Service::Http { .. });
        if is_network && !self.settings.http_host_header.is_empty() {
            headers.insert("x-forwarded-host", public_host);
            headers.insert(HOST, self.settings.http_host_header.parse()?);
        }

        let host: Authority = relay::host(&request).parse()?;
        let patience = Duration::from_secs(self.settings.connect_timeout.unwrap_or(30));
        let (stream, tls_name) = timeout(patience, self.dial(&host)).await.context("connecting")??;
        let Some(tls_name) = tls_name else { return relay::send(stream, Wire::Http1, request, pipes).await };
        let name = match self.settings.origin_server_name.as_str() {
            _ if is_network && self.settings.match_sni_to_host => host.host(),
            "" => &tls_name,
            given => given,
        };
        let mut tls = self.tls.clone();
        if self.settings.http2_origin && !is_websocket {
            tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        }
        let stream = TlsConnector::from(Arc::new(tls)).connect(ServerName::try_from(name.to_owned())?, stream).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        relay::send(stream, if is_http2 { Wire::Http2 { scheme: "https" } } else { Wire::Http1 }, request, pipes).await
    }

    /// A connection and, if it needs TLS, the name to verify when the settings give none.
    async fn dial(&self, host: &Authority) -> Result<(Box<dyn Stream>, Option<String>)> {
        match &self.service {
            Service::Http { tls, authority } => {
                let authority: Authority = authority.parse()?;
                let name = authority.host().trim_matches(['[', ']']);
                let port = authority.port_u16().unwrap_or(if *tls { 443 } else { 80 });
                let stream = TcpStream::connect((name, port)).await?;
                stream.set_nodelay(true)?;
                Ok((Box::new(stream), tls.then(|| name.to_owned())))
            }
            Service::Unix { tls, path } => {
                Ok((Box::new(UnixStream::connect(path).await?), tls.then(|| host.host().to_owned())))
            }
            _ => bail!("the stand-in forwards to HTTP origins only"),
        }
    }
}

/// `noTLSVerify`.
#[derive(Debug)]
struct AnyCertificate(Arc<CryptoProvider>);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls12_signature(message, certificate, signed, &self.0.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(message, certificate, signed, &self.0.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
