//! What the planes read from Secrets: tokens and certificates.

use flaregate_shared::Key;
use flaregate_shared::api::{PlaneSecretRef, given};
use flaregate_shared::finding::quoted;
use flaregate_shared::proxy::{ClientCertificate, PrivateKey};
use k8s_openapi::api::core::v1::Secret;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::SecretString;

use super::Reader;
use crate::control::Failure;

/// Marks a failure that the user must mend, as opposed to a read that did not work.
pub(super) const INVALID_PARAMETERS: &str = "InvalidParameters";

/// One key of a Secret.
#[derive(Clone, Debug)]
pub struct SecretKey {
    pub secret: Key,
    pub key: String,
    /// The field that names it.
    field: &'static str,
}

/// A token, and the Secret as it was when the token was read.
pub(super) struct Token {
    pub value: SecretString,
    pub secret: Secret,
}

impl SecretKey {
    pub fn new(secret: Key, key: &str, field: &'static str) -> Self {
        Self { secret, key: key.to_owned(), field }
    }

    pub fn local(owner: &Key, reference: &PlaneSecretRef, field: &'static str, default_key: &str) -> Self {
        Self::new(owner.resolve(None, &reference.name), given(&reference.key).unwrap_or(default_key), field)
    }

    pub(super) async fn read(&self, reader: Reader<'_>) -> Result<Token, Failure> {
        let secret: Option<Secret> = reader.read(&self.secret).await?;
        let secret = secret.ok_or_else(|| self.fault("does not exist. Fix: create it, or correct the name"))?;
        let value = token_at(&secret, &self.key).map(SecretString::from);
        let value =
            value.ok_or_else(|| self.fault("is empty, or holds what no token has. Fix: store the token alone"))?;
        Ok(Token { value, secret })
    }

    pub(super) fn fault(&self, problem: &str) -> Failure {
        let Self { secret, key, field } = self;
        Failure::new(format!("{field}: key {} of Secret {secret} {problem}", quoted(key)))
            .with_reason(INVALID_PARAMETERS)
    }
}

pub(super) fn token_at<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    crate::control::trimmed_token(&secret.data.as_ref()?.get(key)?.0)
}

/// The certificate and key in a TLS Secret. None if it is missing or does not hold a pair.
pub async fn key_pair(reader: Reader<'_>, key: &Key) -> Result<Option<ClientCertificate>, Failure> {
    let secret: Option<Secret> = reader.read(key).await?;
    let text = |name: &str| String::from_utf8(secret.as_ref()?.data.as_ref()?.get(name)?.0.clone()).ok();
    let pair = text("tls.crt").zip(text("tls.key")).filter(|(chain, key)| {
        CertificateDer::from_pem_slice(chain.as_bytes()).is_ok()
            && PrivateKeyDer::from_pem_slice(key.as_bytes()).is_ok()
    });
    Ok(pair.map(|(chain, key)| ClientCertificate { chain, key: PrivateKey::Clear(key) }))
}
