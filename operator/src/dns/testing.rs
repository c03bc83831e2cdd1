//! Helpers for this module's tests.

use flaregate_shared::Key;

use super::ownership::Owner;
use crate::cloudflare::DnsRecord;

pub const US: &str = "11111111-1111-1111-1111-111111111111/22222222-2222-2222-2222-222222222222";

pub fn us() -> Owner {
    Owner { id: US.to_owned(), key: Key::new("default", "d"), prefix: "_cfgate".to_owned() }
}

/// A CNAME at app.example.com.
pub fn commented(comment: &str) -> DnsRecord {
    DnsRecord {
        id: "record".to_owned(),
        name: "app.example.com".to_owned(),
        kind: "CNAME".to_owned(),
        content: "origin.example.net".to_owned(),
        ttl: 1,
        proxied: true,
        comment: Some(comment.to_owned()),
    }
}

/// The same cases on every run.
pub fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        cases: 1024,
        ..Default::default()
    }
}
