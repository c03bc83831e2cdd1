//! Whether the API server can trust the webhook's certificate.

use std::time::Duration;

use flaregate_operator::inspect::Outcome;
use flaregate_webhook::server::not_after;
use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;

/// cert-manager renews the chart's certificate 30 days before its end, so with less than this it has failed to.
const WARN_DAYS: i64 = 14;
const RENEW: &str = "renew it; with cert-manager, see why it has not: kubectl describe certificates";

/// `chain`, `key` and `authorities` are PEM. `name` is the one that the API server calls.
pub fn check(chain: &[u8], key: &[u8], authorities: &[u8], name: &str, now: Timestamp) -> Outcome {
    let chain = Vec::from_iter(CertificateDer::pem_slice_iter(chain).flatten());
    let parsed = chain.split_first().and_then(|(leaf, rest)| {
        Some((ParsedCertificate::try_from(leaf).ok()?, rest, Timestamp::from_second(not_after(leaf).ok()?).ok()?))
    });
    let (Some((leaf, intermediates, end)), Some(provider)) = (parsed, CryptoProvider::get_default()) else {
        return Outcome::failed("tls.crt holds no certificate").or_fix("issue one");
    };
    if end < now {
        return Outcome::failed(format!("the certificate expired at {end}")).or_fix(RENEW);
    }
    if !ServerName::try_from(name).is_ok_and(|name| verify_server_name(&leaf, &name).is_ok()) {
        return Outcome::failed(format!("the certificate is not for {name}")).or_fix("issue one with that DNS name");
    }
    if !PrivateKeyDer::from_pem_slice(key).is_ok_and(|key| CertifiedKey::from_der(chain.clone(), key, provider).is_ok())
    {
        return Outcome::failed("tls.key is not the key of the certificate").or_fix("store the two as a pair");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(authorities).flatten());
    let time = UnixTime::since_unix_epoch(Duration::from_secs(now.as_second().try_into().unwrap_or_default()));
    let algorithms = provider.signature_verification_algorithms.all;
    // The API server also takes a certificate that is itself in the bundle.
    let is_listed = CertificateDer::pem_slice_iter(authorities).flatten().any(|listed| chain.first() == Some(&listed));
    match verify_server_cert_signed_by_trust_anchor(&leaf, &roots, intermediates, time, algorithms) {
        Err(error) if !is_listed => Outcome::failed(format!(
            "the caBundle of the webhook's configuration does not vouch for the certificate ({error})"
        ))
        .or_fix("check that cert-manager's cainjector runs, or set webhook.tls.caBundle to the CA that signed it"),
        _ if end.duration_since(now).as_hours() < WARN_DAYS * 24 => {
            Outcome::warning(format!("the certificate expires soon, at {end}")).or_fix(RENEW)
        }
        _ => Outcome::ok(format!("the certificate is trusted, and valid until {}", end.strftime("%F"))),
    }
}

#[cfg(test)]
mod tests {
    use flaregate_operator::inspect::State;
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

    use super::*;

    #[test]
    fn each_way_in_which_a_certificate_can_be_wrong_is_named() {
        flaregate_shared::runtime::install_crypto_provider();
        let [ours, other] = [(); 2].map(|()| {
            let mut params = CertificateParams::default();
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
        });
        let (key, mut params) =
            (KeyPair::generate().unwrap(), CertificateParams::new(["hook.svc".to_owned()]).unwrap());
        params.not_after = rcgen::date_time_ymd(2030, 6, 1);
        let (chain, key) = (params.signed_by(&key, &ours).unwrap().pem(), key.serialize_pem());
        let (ours, other, stranger) = (ours.pem(), other.pem(), KeyPair::generate().unwrap().serialize_pem());
        for (chain, key, authority, name, day, state, words) in [
            (&*chain, &key, &ours, "hook.svc", "01-01", State::Ok, "valid until 2030-06-01"),
            (&chain, &key, &chain, "hook.svc", "01-01", State::Ok, "trusted"),
            (&chain, &key, &ours, "hook.svc", "05-20", State::Warning, "expires soon"),
            (&chain, &key, &ours, "hook.svc", "06-02", State::Failed, "expired at 2030-06-01"),
            (&chain, &key, &ours, "else.svc", "01-01", State::Failed, "not for else.svc"),
            (&chain, &key, &other, "hook.svc", "01-01", State::Failed, "does not vouch"),
            (&chain, &key, &String::new(), "hook.svc", "01-01", State::Failed, "does not vouch"),
            (&chain, &stranger, &ours, "hook.svc", "01-01", State::Failed, "not the key"),
            ("junk", &key, &ours, "hook.svc", "01-01", State::Failed, "holds no certificate"),
        ] {
            let now = format!("2030-{day}T00:00:00Z").parse().unwrap();
            let outcome = check(chain.as_bytes(), key.as_bytes(), authority.as_bytes(), name, now);
            assert!(outcome.state == state && outcome.found.contains(words), "{words}: {outcome:?}");
        }
    }
}
