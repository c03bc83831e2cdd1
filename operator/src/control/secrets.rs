//! Tokens and certificates in Secrets.

use flaregate_shared::Key;
use flaregate_shared::api::{PlaneSecretRef, given};
use flaregate_shared::finding::quoted;
use flaregate_shared::proxy::{ClientCertificate, PrivateKey};
use k8s_openapi::api::core::v1::Secret;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::SecretString;

use super::Pass;
use crate::base::Failure;

/// Marks a failure that the user must mend, as opposed to a read that did not work.
pub const INVALID_PARAMETERS: &str = "InvalidParameters";

/// One key of a Secret.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretKey {
    pub secret: Key,
    pub key: String,
    /// The field that names it.
    field: &'static str,
}

impl SecretKey {
    pub fn new(secret: Key, key: &str, field: &'static str) -> Self {
        Self { secret, key: key.to_owned(), field }
    }

    pub fn local(owner: &Key, reference: &PlaneSecretRef, field: &'static str, default_key: &str) -> Self {
        Self::new(owner.resolve(None, &reference.name), given(&reference.key).unwrap_or(default_key), field)
    }

    /// The token, and the Secret that it came from.
    pub async fn read(&self, pass: &Pass) -> Result<(SecretString, Secret), Failure> {
        let secret: Option<Secret> = pass.read(&self.secret).await?;
        let secret = secret.ok_or_else(|| self.fault("does not exist. Fix: create it, or correct the name"))?;
        let token = token_at(&secret, &self.key).map(SecretString::from);
        Ok((
            token.ok_or_else(|| self.fault("is empty, or holds what no token has. Fix: store the token alone"))?,
            secret,
        ))
    }

    pub fn fault(&self, problem: &str) -> Failure {
        let Self { secret, key, field } = self;
        Failure::new(format!("{field}: key {} of Secret {secret} {problem}", quoted(key)))
            .with_reason(INVALID_PARAMETERS)
    }
}

pub fn value<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    secret.data.as_ref()?.get(key).map(|bytes| bytes.0.as_slice())
}

/// None if the key holds no token. `echo` and editors leave a line break after one.
pub fn token_at<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    let token = std::str::from_utf8(value(secret, key)?).map(str::trim).ok();
    token.filter(|token| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()))
}

/// The certificate and key in a TLS Secret. None if it is missing or does not hold a pair.
pub async fn key_pair(pass: &Pass, key: &Key) -> Result<Option<ClientCertificate>, Failure> {
    let secret: Option<Secret> = pass.read(key).await?;
    let text = |name: &str| String::from_utf8(value(secret.as_ref()?, name)?.to_vec()).ok();
    let pair = text("tls.crt").zip(text("tls.key")).filter(|(chain, key)| {
        CertificateDer::from_pem_slice(chain.as_bytes()).is_ok()
            && PrivateKeyDer::from_pem_slice(key.as_bytes()).is_ok()
    });
    Ok(pair.map(|(chain, key)| ClientCertificate { chain, key: PrivateKey::Clear(key) }))
}
