//! A table as bytes, which is gzip over JSON both in a push and in the stored copy, and what a proxy says back.

use std::borrow::Cow;
use std::io::{self, BufWriter, Read};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::{AuthToken, Table};

/// Goes up with any change that an older proxy would misread, or could not safely ignore.
pub const FORMAT: u32 = 1;
pub const LARGEST_TABLE: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error("the table is larger than {LARGEST_TABLE} bytes")]
    TooLarge,
    #[error("the table has format {0} and this proxy reads {FORMAT}; run the proxy image of the operator's release")]
    Format(u32),
    #[error("the table is not gzip: {0}")]
    Gzip(#[from] io::Error),
    #[error("the table is malformed: {0}")]
    Json(#[from] serde_json::Error),
    #[error("a private key cannot be sealed")]
    Seal,
}

#[derive(Deserialize, Serialize)]
struct Envelope<T> {
    format: u32,
    table: T,
}

impl Table {
    /// Its unpacked size, but for client certificates and the few bytes of the envelope.
    pub(crate) fn json_length(&self) -> usize {
        let Self { hosts, rules, upstreams, endpoints, access_hosts, .. } = self;
        crate::json_length(&(hosts, rules, upstreams, endpoints, access_hosts))
    }

    /// Seals the private keys and packs the table. The same table and token give the same bytes.
    pub fn encode(&self, token: &AuthToken) -> Result<Vec<u8>, WireError> {
        let mut table = Cow::Borrowed(self);
        if !table.client_certificates.is_empty() {
            for certificate in &mut table.to_mut().client_certificates {
                certificate.key = token.seal(&certificate.key).ok_or(WireError::Seal)?;
            }
        }
        let mut packer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
        serde_json::to_writer(&mut packer, &Envelope { format: FORMAT, table })?;
        Ok(packer.into_inner().map_err(io::Error::from)?.finish()?)
    }

    /// A key that was sealed under another token stays sealed, so only the upstreams that need it fail.
    pub fn decode(packed: &[u8], token: &AuthToken) -> Result<Self, WireError> {
        let mut json = Vec::new();
        if GzDecoder::new(packed).take(LARGEST_TABLE as u64 + 1).read_to_end(&mut json)? > LARGEST_TABLE {
            return Err(WireError::TooLarge);
        }
        let Envelope { format, table } = serde_json::from_slice::<Envelope<&serde_json::value::RawValue>>(&json)?;
        if format != FORMAT {
            return Err(WireError::Format(format));
        }
        let mut table: Self = serde_json::from_str(table.get())?;
        for certificate in &mut table.client_certificates {
            if let Some(key) = token.open(&certificate.key) {
                certificate.key = key;
            }
        }
        Ok(table)
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Of the table in force.
    pub version: u64,
    pub ready: bool,
    /// None until there is a table.
    pub source: Option<Source>,
    /// The parts of the table that cannot be used, and why.
    pub faults: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    Pushed,
    Stored,
    Manifests,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proxy::{ClientCertificate, Entry, Host, PrivateKey, Rule};

    fn table() -> Table {
        Table {
            version: 7,
            hosts: vec![Host { entries: vec![Entry::default()], ..Host::default() }],
            rules: vec![Rule::answering("teapot".into(), 418)],
            client_certificates: vec![ClientCertificate {
                chain: "chain".into(),
                key: PrivateKey::Clear("hush".into()),
            }],
            allowed_ranges: vec!["10.0.0.0/8".parse().unwrap()],
            ..Table::default()
        }
    }

    #[test]
    fn a_table_survives_the_wire_and_keeps_its_bytes() {
        let token = AuthToken::new("token\n").unwrap();
        let packed = table().encode(&token).unwrap();
        assert_eq!(Table::decode(&packed, &AuthToken::new("token").unwrap()).unwrap(), table());
        assert_eq!(table().encode(&token).unwrap(), packed);
    }

    #[test]
    fn what_is_on_the_wire_does_not_open_a_private_key() {
        let token = AuthToken::new("token").unwrap();
        let overheard = AuthToken::new(&token.bearer()).unwrap();
        let seen = Table::decode(&table().encode(&token).unwrap(), &overheard).unwrap();
        assert!(matches!(&seen.client_certificates[0].key, PrivateKey::Sealed(text) if !text.contains("68757368")));
        assert!(serde_json::to_string(&table()).is_err());
    }

    #[test]
    fn only_the_token_and_its_bearer_value_are_admitted() {
        let token = AuthToken::new("token").unwrap();
        assert_eq!(
            [&token.bearer(), "token", "other", ""].map(|value| token.admits(value)),
            [true, true, false, false]
        );
    }
}
