//! A plane's token, and the two things derived from it: the bearer value, and the seal on private keys.

use std::fmt;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use serde::{Deserialize, Serialize};

/// A key in PEM.
#[derive(Clone, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PrivateKey {
    /// The nonce and the ciphertext, in hex.
    Sealed(String),
    /// Sealed by [`Table::encode`](super::Table::encode).
    #[serde(skip)]
    Clear(String),
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PrivateKey")
    }
}

#[derive(Clone, Debug)]
pub struct AuthToken(hmac::Key);

impl AuthToken {
    /// None if the token is blank. White space around it, such as a file's last newline, is no part of it.
    pub fn new(token: &str) -> Option<Self> {
        let token = token.trim();
        (!token.is_empty()).then(|| Self(hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes())))
    }

    /// What the operator sends after `Bearer `.
    pub fn bearer(&self) -> String {
        hex::encode(hmac::sign(&self.0, b"bearer"))
    }

    /// Whether `presented` is the bearer value or, as a person with curl would send, the token itself.
    pub fn admits(&self, presented: &str) -> bool {
        let is_bearer =
            |value: &str| hex::decode(value).is_ok_and(|tag| hmac::verify(&self.0, b"bearer", &tag).is_ok());
        is_bearer(presented) || Self::new(presented).is_some_and(|token| is_bearer(&token.bearer()))
    }

    pub(super) fn seal(&self, key: &PrivateKey) -> Option<PrivateKey> {
        let PrivateKey::Clear(pem) = key else { return Some(key.clone()) };
        // The nonce follows from the key, so that an unchanged table keeps its bytes.
        let digest = hmac::sign(&self.0, &[b"nonce", pem.as_bytes()].concat());
        let nonce = *digest.as_ref().first_chunk::<NONCE_LEN>()?;
        let mut text = pem.clone().into_bytes();
        self.cipher()?.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut text).ok()?;
        Some(PrivateKey::Sealed(hex::encode([&nonce, text.as_slice()].concat())))
    }

    /// None if the key was sealed under another token.
    pub(super) fn open(&self, key: &PrivateKey) -> Option<PrivateKey> {
        let PrivateKey::Sealed(sealed) = key else { return Some(key.clone()) };
        let mut bytes = hex::decode(sealed).ok()?;
        let (nonce, text) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let pem = self.cipher()?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), text).ok()?;
        String::from_utf8(pem.to_vec()).ok().map(PrivateKey::Clear)
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        UnboundKey::new(&CHACHA20_POLY1305, hmac::sign(&self.0, b"seal").as_ref()).ok().map(LessSafeKey::new)
    }
}
