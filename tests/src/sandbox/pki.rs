//! A throwaway certificate authority.

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// The CA that signs the API server's and the webhook's certificates.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A serving certificate and its key, in PEM.
#[derive(Clone, Debug)]
pub struct KeyAndCertificate {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "flaregate sandbox CA");
        Ok(Self(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A new pair, valid for `name` and for 127.0.0.1.
    pub fn issue(&self, name: &str) -> Result<KeyAndCertificate> {
        let key = KeyPair::generate()?;
        let certificate =
            CertificateParams::new([name.to_owned(), "127.0.0.1".to_owned()])?.signed_by(&key, &self.0)?;
        Ok(KeyAndCertificate { certificate: certificate.pem(), key: key.serialize_pem() })
    }
}
