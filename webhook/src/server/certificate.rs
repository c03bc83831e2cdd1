//! Which certificate is served: the last pair on disk that was whole and matched.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::RwLock;
use prometheus_client::metrics::gauge::Gauge;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};
use yasna::tags::TAG_UTCTIME;
use yasna::{ASN1Result, BERReader, Tag};

/// Secret volumes change by a symlink swap, which file events miss, so the contents are polled.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub struct Certificate {
    chain_file: PathBuf,
    key_file: PathBuf,
    served: RwLock<Served>,
    expiry: Gauge,
}

struct Served {
    pem: Pem,
    config: Arc<ServerConfig>,
}

#[derive(PartialEq)]
struct Pem {
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl Certificate {
    /// Reads the pair, and keeps `expiry` at the end of the served certificate's validity.
    pub fn load(chain_file: &Path, key_file: &Path, expiry: Gauge) -> Result<Self> {
        let (served, expires) = Pem::read(chain_file, key_file)?.parse()?;
        expiry.set(expires);
        Ok(Self { chain_file: chain_file.into(), key_file: key_file.into(), served: RwLock::new(served), expiry })
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        TlsAcceptor::from(self.served.read().config.clone())
    }

    pub(crate) async fn follow_renewals(self: Arc<Self>) {
        let mut reported = None;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let failure = self.reload().err().map(|error| format!("{error:#}"));
            if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
                warn!(error, "the certificate on disk is unusable; still serving the previous one");
            }
            reported = failure;
        }
    }

    fn reload(&self) -> Result<()> {
        let pem = Pem::read(&self.chain_file, &self.key_file)?;
        if pem != self.served.read().pem {
            let (served, expires) = pem.parse()?;
            *self.served.write() = served;
            self.expiry.set(expires);
            info!("serving a renewed certificate");
        }
        Ok(())
    }
}

impl Pem {
    fn read(chain_file: &Path, key_file: &Path) -> Result<Self> {
        let read =
            |flag, path: &Path| std::fs::read(path).with_context(|| format!("reading {flag} {}", path.display()));
        Ok(Self { chain: read("--tls-cert-file", chain_file)?, key: read("--tls-key-file", key_file)? })
    }

    fn parse(self) -> Result<(Served, i64)> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.chain).collect();
        let chain = chain.context("--tls-cert-file is not PEM")?;
        let leaf = chain.first().context("--tls-cert-file holds no PEM certificate")?;
        let expires = not_after(leaf).context("--tls-cert-file holds no X.509 certificate")?;
        let key = PrivateKeyDer::from_pem_slice(&self.key).context("--tls-key-file holds no PEM private key")?;
        let provider = CryptoProvider::get_default().context("no crypto provider is installed")?;
        let mut config = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .context("--tls-key-file is not the key of --tls-cert-file")?;
        // API servers speak HTTP/1.1 to a webhook Service, so that their requests spread over its pods.
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok((Served { pem: self, config: Arc::new(config) }, expires))
    }
}

/// The end of a certificate's validity, in Unix time (RFC 5280, section 4.1).
pub fn not_after(certificate: &[u8]) -> ASN1Result<i64> {
    fn time(reader: BERReader) -> ASN1Result<i64> {
        if reader.lookahead_tag()? == TAG_UTCTIME {
            Ok(reader.read_utctime()?.datetime().unix_timestamp())
        } else {
            Ok(reader.read_generalized_time()?.datetime().unix_timestamp())
        }
    }
    yasna::parse_der(certificate, |reader| {
        reader.read_sequence(|certificate| {
            let not_after = certificate.next().read_sequence(|signed| {
                signed.read_optional(|version| version.read_tagged(Tag::context(0), |number| number.read_u8()))?;
                for _skipped in ["serialNumber", "signature", "issuer"] {
                    signed.next().read_der()?;
                }
                let not_after = signed.next().read_sequence(|validity| {
                    time(validity.next())?;
                    time(validity.next())
                })?;
                while signed.read_optional(|rest| rest.read_der())?.is_some() {}
                Ok(not_after)
            })?;
            while certificate.read_optional(|rest| rest.read_der())?.is_some() {}
            Ok(not_after)
        })
    })
}

#[cfg(test)]
pub(super) mod tests {
    use std::fs;

    use super::*;

    /// A self-signed certificate for `localhost` and its key, in PEM.
    pub(crate) fn pair(last_year: i32) -> (String, String) {
        flaregate_shared::runtime::install_crypto_provider();
        let key = rcgen::KeyPair::generate().unwrap();
        let mut params = rcgen::CertificateParams::new(["localhost".to_owned()]).unwrap();
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
    }

    pub(crate) fn load(folder: &Path, (chain, key): &(String, String)) -> Result<Certificate> {
        fs::write(folder.join("tls.crt"), chain).unwrap();
        fs::write(folder.join("tls.key"), key).unwrap();
        Certificate::load(&folder.join("tls.crt"), &folder.join("tls.key"), Gauge::default())
    }

    #[test]
    fn a_half_written_pair_leaves_the_last_good_one_in_service() {
        let folder = tempfile::tempdir().unwrap();
        let certificate = load(folder.path(), &pair(2040)).unwrap();
        let (chain, key) = pair(2060);

        for partial in ["", &chain[..chain.len() / 2], &chain] {
            fs::write(folder.path().join("tls.crt"), partial).unwrap();
            assert!(certificate.reload().is_err());
            assert_eq!(certificate.expiry.get(), 2_208_988_800);
        }

        fs::write(folder.path().join("tls.key"), key).unwrap();
        certificate.reload().unwrap();
        assert_eq!(certificate.expiry.get(), 2_840_140_800);
    }

    #[test]
    fn a_mismatched_pair_names_both_flags() {
        let folder = tempfile::tempdir().unwrap();
        let error = load(folder.path(), &(pair(2040).0, pair(2040).1)).err().unwrap();
        assert_eq!(error.to_string(), "--tls-key-file is not the key of --tls-cert-file");
    }
}
