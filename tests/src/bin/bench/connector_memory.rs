//! The peak resident memory of the real cloudflared while documents replace each other.

use std::path::Path;

use anyhow::{Result, anyhow};
use flaregate_shared::routing::{Document, IngressRule};
use flaregate_tests::edge::BareConnector;
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::json;

use crate::scorecard::Scorecard;
use crate::usage::mebibytes;

/// About as many as its image trusts. It copies their index for each rule.
const AUTHORITIES: usize = 150;
const REPLACEMENTS: usize = 5;
const DEFAULT_LIMIT_MIB: f64 = 256.0;
const PLAIN: &str = "(/|$)";
const COSTLY: &str = r"/[\pL\pN_-]{1,255}$";
/// What follows `^/N` in each rule.
const PATTERNS: [&str; 7] = [
    PLAIN,
    "/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$",
    "/[a-z0-9_-]{1,255}$",
    COSTLY,
    r"/\pL{900}$",
    r"/(?i)(\p{Lu}|\d){1,100}$",
    "/.{0,900}a.{0,900}",
];

fn document(rules: usize, pattern: &str) -> Document {
    let rule = |index| IngressRule {
        hostname: Some(format!("h{}.example.com", index / 8)),
        path: Some(format!("^/{index}{pattern}")),
        service: format!("http://s{index}.default.svc.cluster.local:80"),
        ..IngressRule::default()
    };
    let mut document = Document::overloaded();
    document.ingress.splice(..0, (1..rules).map(rule));
    document
}

/// A certificate whose subject, by which it is indexed, has the length of a public authority's.
fn authority(number: usize) -> Result<String> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, format!("{number:080}"));
    Ok(params.self_signed(&KeyPair::generate()?)?.pem())
}

fn estimate(document: &Document) -> f64 {
    document.load().memory() as f64 / f64::from(1 << 20)
}

pub async fn run(scorecard: &mut Scorecard) -> Result<()> {
    let authorities = tempfile::NamedTempFile::new()?;
    std::fs::write(&authorities, (0..AUTHORITIES).map(authority).collect::<Result<String>>()?)?;
    let peak = async |document: &Document, limit| peak(document, limit, authorities.path()).await;

    scorecard.note("no route", peak(&document(1, PLAIN), None).await?, "MiB");
    scorecard.note("1,000 plain rules, without GOMEMLIMIT", peak(&document(1000, PLAIN), None).await?, "MiB");
    let limited = peak(&document(1000, PLAIN), Some(DEFAULT_LIMIT_MIB)).await?;
    scorecard.at_most("1,000 plain rules, with it", limited, "MiB", DEFAULT_LIMIT_MIB);
    let refused = document(33, COSTLY);
    scorecard.note(&format!("32 of {COSTLY}, estimated"), estimate(&refused), "MiB");
    scorecard.at_least("and measured", peak(&refused, Some(DEFAULT_LIMIT_MIB)).await?, "MiB", DEFAULT_LIMIT_MIB);

    for limit in [DEFAULT_LIMIT_MIB, 128.0] {
        println!("  The largest documents that are admitted for {limit} MiB");
        for pattern in PATTERNS {
            let counts = Vec::from_iter(1..=1000);
            let rules = counts.partition_point(|rules| estimate(&document(*rules, pattern)) <= limit);
            let measured = peak(&document(rules, pattern), Some(limit)).await?;
            scorecard.at_most(&format!("{} of {pattern}", rules - 1), measured, "MiB", limit);
        }
    }
    Ok(())
}

/// With a container's memory `limit`, `GOMEMLIMIT` is what the operator sets for it.
async fn peak(document: &Document, limit: Option<f64>, authorities: &Path) -> Result<f64> {
    let soft_limit = limit.map_or("off".to_owned(), |limit| format!("{:.0}MiB", limit * 0.8));
    let env = [("GOMEMLIMIT", soft_limit.as_str()), ("SSL_CERT_FILE", &authorities.to_string_lossy())];
    let cloudflared = BareConnector::start(&env).await;
    for _ in 0..=REPLACEMENTS {
        cloudflared.offer(&json!(document).to_string()).await.map_err(|reason| anyhow!(reason))?;
    }
    mebibytes(cloudflared.pid(), "VmHWM")
}
