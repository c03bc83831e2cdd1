//! TLS towards backends: whom to trust, which names to accept, and what to present.

use std::sync::{Arc, LazyLock};

use flaregate_shared::model::origin::CA_POOL_FILE;
use flaregate_shared::proxy::{self as wire, ClientCertificate, PrivateKey, Protocol, Roots, SubjectAltName};
use foldhash::HashMap;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

pub(crate) struct Client {
    pub config: Arc<ClientConfig>,
    pub server_name: ServerName<'static>,
}

/// Each distinct configuration of a table is built once.
pub(crate) type Configs = HashMap<wire::Tls, Result<Arc<ClientConfig>, String>>;

pub(crate) fn client(
    upstream: &wire::Upstream,
    table: &wire::Table,
    built: &mut Configs,
) -> Result<Option<Client>, String> {
    let Some(tls) = &upstream.tls else { return Ok(None) };
    let name = tls.server_name.as_deref().unwrap_or(upstream.host.trim_matches(['[', ']']));
    let server_name = name.to_owned().try_into().map_err(|_| format!("{name:?} is no TLS server name"))?;
    let config = built.entry(tls.clone()).or_insert_with(|| configure(tls, &table.client_certificates)).clone()?;
    Ok(Some(Client { config, server_name }))
}

pub(crate) fn alpn(protocol: Protocol) -> Vec<Vec<u8>> {
    match protocol {
        Protocol::Http1 => vec![b"http/1.1".into()],
        Protocol::Http2 => vec![b"h2".into()],
        Protocol::Negotiated => vec![b"h2".into(), b"http/1.1".into()],
    }
}

fn configure(tls: &wire::Tls, certificates: &[ClientCertificate]) -> Result<Arc<ClientConfig>, String> {
    let provider = CryptoProvider::get_default().ok_or("TLS has not been set up")?.clone();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let verifier = Verifier { trust: Trust::of(&tls.roots)?, names: tls.subject_alt_names.clone(), algorithms };
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some(position) = tls.client_certificate else { return Ok(Arc::new(builder.with_no_client_auth())) };

    let ClientCertificate { chain, key } = certificates.get(position).ok_or("its client certificate is missing")?;
    let PrivateKey::Clear(key) = key else { return Err("its client key was sealed under another token".into()) };
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| "its client key is not a key in PEM")?;
    let config = builder.with_client_auth_cert(parse_certificates(chain)?, key);
    config.map(Arc::new).map_err(|error| format!("its client certificate cannot be used: {error}"))
}

fn parse_certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let parsed = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    parsed.ok().filter(|found| !found.is_empty()).ok_or_else(|| "what should be certificates in PEM is not".into())
}

#[derive(Debug)]
struct Trust {
    roots: Arc<RootCertStore>,
    /// The roots that a user gave.
    given: Vec<CertificateDer<'static>>,
}

impl Trust {
    /// None if any certificate passes.
    fn of(roots: &Roots) -> Result<Option<Self>, String> {
        let (mut store, given) = match roots {
            Roots::Unverified => return Ok(None),
            Roots::System => return Ok(Some(Self { roots: SYSTEM_ROOTS.clone(), given: Vec::new() })),
            Roots::Pem(pem) => (RootCertStore::empty(), parse_certificates(pem)?),
            Roots::OriginPool => {
                let pem = std::fs::read_to_string(CA_POOL_FILE).map_err(|error| format!("{CA_POOL_FILE}: {error}"))?;
                (RootCertStore::clone(&SYSTEM_ROOTS), parse_certificates(&pem)?)
            }
        };
        let (usable, _) = store.add_parsable_certificates(given.iter().cloned());
        if usable == 0 {
            return Err("none of its CA certificates can be read".into());
        }
        Ok(Some(Self { roots: Arc::new(store), given }))
    }

    /// `openssl req -x509` marks what it makes as a CA, and Go accepts a server that presents such a trusted root
    /// itself. webpki objects to it, but only after it has checked the dates.
    fn excuses(&self, error: &Error, presented: &CertificateDer<'_>) -> bool {
        let Error::InvalidCertificate(CertificateError::Other(other)) = error else { return false };
        matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) && self.given.contains(presented)
    }
}

#[derive(Debug)]
struct Verifier {
    trust: Option<Trust>,
    names: Vec<SubjectAltName>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(presented)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, &trust.roots, intermediates, now, self.algorithms.all)
            .or_else(|error| if trust.excuses(&error, presented) { Ok(()) } else { Err(error) })?;
        if self.names.is_empty() {
            verify_server_name(&parsed, server_name)?;
        } else if !self.names.iter().any(|name| holds_name(presented, name)) {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn holds_name(certificate: &CertificateDer<'_>, wanted: &SubjectAltName) -> bool {
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else { return false };
    match wanted {
        SubjectAltName::Uri(uri) => certificate.valid_uri_names().any(|held| held == uri),
        SubjectAltName::Hostname(name) => match ServerName::try_from(name.as_str()) {
            Ok(name) => certificate.verify_is_valid_for_subject_name(&name).is_ok(),
            // A wildcard is no server name, and is met by the same wildcard.
            Err(_) => certificate.valid_dns_names().any(|held| held.eq_ignore_ascii_case(name)),
        },
    }
}
